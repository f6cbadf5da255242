"""Scoring a split."""
