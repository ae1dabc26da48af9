"""Numerical helpers that the estimators and solvers share."""
