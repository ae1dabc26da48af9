"""Sliding-window detection with a linear template, trained by hard-negative mining."""
