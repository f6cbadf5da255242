"""What each command does, for any task."""
