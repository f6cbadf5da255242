"""The original's method: a network factorises each view into a shape and a camera."""
