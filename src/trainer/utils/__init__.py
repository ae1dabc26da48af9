"""Errors, imports, signals, formatting and terminal output."""
