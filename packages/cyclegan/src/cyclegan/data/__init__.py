"""From folders or tables of pictures to batches."""
