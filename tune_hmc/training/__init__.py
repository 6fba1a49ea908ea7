"""What a worker does: a search trial, a final run, an ensemble's scoring."""
