"""From lists, folders and tables of pictures with masks, to batches."""
