"""Bounding-box annotations, with one module for each format."""
