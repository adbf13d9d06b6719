"""Recipes that keep their data, training and report together."""
