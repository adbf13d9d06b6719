"""Grids and replicas of any training pipeline."""
