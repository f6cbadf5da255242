"""From coefficients to a picture, differentiably. Meshes are (B, 3, N), which keeps each axis contiguous."""
