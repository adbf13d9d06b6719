"""Label selection, cleaning, statistics and splits by subject."""
