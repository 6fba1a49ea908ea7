"""The types of a dataset, and its splits. No file format is known here."""
