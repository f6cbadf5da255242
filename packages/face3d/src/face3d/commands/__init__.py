"""The commands that only face3d has."""
