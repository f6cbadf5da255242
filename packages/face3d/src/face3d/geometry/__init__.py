"""Landmarks, and the crops that are placed by them. Nothing here imports torch."""
