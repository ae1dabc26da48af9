"""Adaptive sweepers on Optuna's ask-and-tell interface: `search=optuna` and `search=portfolio`."""
