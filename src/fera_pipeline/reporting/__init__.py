"""Plots and HTML, for training runs and studies alike."""
