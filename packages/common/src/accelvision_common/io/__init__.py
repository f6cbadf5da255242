"""Safe file reading and writing, independent of any task."""
