"""Saved predictors, and what they are used for."""
