"""Logging to MLflow from a worker process. Only that process imports MLflow."""
