"""The thesis's comparison of single-frame and temporal models."""
