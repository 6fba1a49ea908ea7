"""Hyperparameters, the space files that say where to search for them, and the presets."""
