"""The ways in which images and masks are arranged on disk, one to a module."""
