"""Morphable face models: one format, and the importers that lead to it."""
