"""The regressor's training data: the factorisation's 3D shapes, varied and seen from new sides.

S counts training samples, B those of a batch, N points and E bones. Shapes are (S, 3, N), as in `c3dpo.geometry`.
"""
