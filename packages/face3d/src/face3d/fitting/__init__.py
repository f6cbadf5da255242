"""Fitting a face model to a photo by least squares: its geometry to landmarks, then its albedo and light to pixels."""
