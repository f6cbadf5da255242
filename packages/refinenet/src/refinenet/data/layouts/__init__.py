"""The ways in which pictures and masks are arranged on disk, one to a module."""
