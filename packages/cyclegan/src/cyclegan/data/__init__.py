"""Reads folders or tables of images, and makes batches of them."""
