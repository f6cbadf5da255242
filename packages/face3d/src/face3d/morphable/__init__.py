"""Morphable face models: our format, and the importers of other formats."""
