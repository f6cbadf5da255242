"""Which split each sample is in."""
