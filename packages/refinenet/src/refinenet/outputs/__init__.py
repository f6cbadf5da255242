"""The files that `predict` writes besides masks and overlays."""
