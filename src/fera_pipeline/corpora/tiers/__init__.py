"""Annotation tiers, as ELAN and Datavyu store them."""
