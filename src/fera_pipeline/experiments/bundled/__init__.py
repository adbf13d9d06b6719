"""The recipe of the bundled `action_units` and `expression` models."""
