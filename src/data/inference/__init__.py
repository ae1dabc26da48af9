"""Inferring the schema of a training file."""
