"""The files that `predict` and `fit` write."""
