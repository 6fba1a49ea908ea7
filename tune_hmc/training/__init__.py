"""The one trainer, the evaluation of what it trains, and saved predictors."""
