"""The three ways from a photo to its faces: a network's coefficients, its landmarks, or anybody's landmarks."""
