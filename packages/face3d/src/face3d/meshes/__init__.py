"""Reconstructed faces as files that other programs open."""
