"""What training needs for every method: losses, schedules and input normalisation."""
