"""Summaries, tests and agreement, computed from stored results."""
