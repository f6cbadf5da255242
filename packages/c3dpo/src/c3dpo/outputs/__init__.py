"""The files that `predict` writes, from the arrays of its result."""
