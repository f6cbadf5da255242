"""The results of pose detectors."""
