"""Optimizers, the problems that they solve, and their numerical building blocks."""
