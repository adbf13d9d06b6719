"""The stored rows of `analyze` and their record, and the files that are built from them."""
