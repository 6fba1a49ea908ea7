"""What a worker does: a search trial, a final run, the mean of a setting's seeds, or a dataset's ensemble."""
