"""The training loop, its callbacks and cross-validation."""
