"""What every other layer uses: errors, settings, workers, the keyed store, names and intervals."""
