"""Parsing table cells as numbers, dates and categories."""
