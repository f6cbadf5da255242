"""From lists, folders and Parquet files of pictures with masks, to batches."""
