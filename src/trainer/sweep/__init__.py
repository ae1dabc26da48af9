"""Sweeps: supervised workers, job state, time budget, adaptive search and finalization."""
