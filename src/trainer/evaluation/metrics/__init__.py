"""Metrics as functions of predictions and sample weights; see `Scorer.score_func`."""
