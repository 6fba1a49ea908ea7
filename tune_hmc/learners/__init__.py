"""What fits a model to rows. The search, the final runs and the predictors know nothing else of a model."""
