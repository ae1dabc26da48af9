"""Estimators that wrap fitted estimators: calibration, target transformation and averaging."""
