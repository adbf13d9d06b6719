"""`Model`, its card and directory, and the shared backbones and heads."""
