"""What a worker does for an ensemble: `selection` chooses its members, and `building` makes it a predictor."""
