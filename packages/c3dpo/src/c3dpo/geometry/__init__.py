"""Geometry on batches of tensors.

B counts samples, N points and D basis shapes. Points are (B, 2, N) or (B, 3, N), with x to the right, y down and z away
from the camera. Masks are (B, N).
"""
