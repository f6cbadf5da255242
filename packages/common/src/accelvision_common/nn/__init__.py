"""Layers and encoders that tasks share."""
