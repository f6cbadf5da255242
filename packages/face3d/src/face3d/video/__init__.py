"""Faces in a video: following them from frame to frame, and what is written of each one's whole performance."""
