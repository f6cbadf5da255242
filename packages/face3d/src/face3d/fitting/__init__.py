"""Fits a face model to an image: its geometry to the landmarks, and then its albedo and light to the pixels."""
