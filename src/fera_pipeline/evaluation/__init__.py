"""Metrics with intervals, comparisons and their reports, from held-out scores."""
