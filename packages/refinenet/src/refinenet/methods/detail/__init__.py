"""The network of `best`: a vision transformer with a shallow convolutional path for edges."""
