"""Whether a machine and its cards are fit for a search."""
