"""Joints and bones: the known skeletons, and how the points of two skeletons correspond."""
