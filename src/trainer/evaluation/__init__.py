"""Tasks, predictions and scorers."""
