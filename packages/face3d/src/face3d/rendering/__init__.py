"""From coefficients to an image, differentiably. Meshes are (B, 3, N), which keeps each axis contiguous."""
