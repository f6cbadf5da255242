"""A sixth task, which tells warm pictures from cold ones. It keeps every promise with no change to common."""
