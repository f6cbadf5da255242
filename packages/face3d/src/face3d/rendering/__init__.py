"""Differentiable rendering of coefficients. Meshes are (B, 3, N), which keeps each axis contiguous."""
