"""Faster ways to the same numbers, to rounding. Stored weights never depend on them."""
