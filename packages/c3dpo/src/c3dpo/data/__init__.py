"""Keypoint files, and the batches that are made from them."""
