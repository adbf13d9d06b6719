"""The AU network of `train_au`."""
