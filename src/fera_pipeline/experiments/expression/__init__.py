"""The expression network of `train_expression`."""
