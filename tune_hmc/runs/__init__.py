"""The run folder and its record: the only code that knows their format."""
