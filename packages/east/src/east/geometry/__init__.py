"""Quads, polygons, image sizes and reading order. No module here imports torch."""
