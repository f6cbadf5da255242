"""The method of `best`: a network finds the 68 landmarks, and the face model is fitted to them."""
