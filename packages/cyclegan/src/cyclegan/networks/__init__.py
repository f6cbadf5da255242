"""The networks. Images are (N, C, H, W), RGB or grey, in [-1, 1].

As in the original, G_A maps A to B and G_B maps B to A, while D_A scores images of domain B and D_B those of A.
"""
