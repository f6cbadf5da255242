"""Tells warm images from cold ones: a whole task that imports nothing of accelvision but its `api`."""
