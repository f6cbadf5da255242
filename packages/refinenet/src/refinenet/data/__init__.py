"""Reads images with masks or shapes, and makes batches of them."""
