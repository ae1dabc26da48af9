"""Leaderboards, significance tests and score estimates."""
