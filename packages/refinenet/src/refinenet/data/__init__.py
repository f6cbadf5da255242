"""From lists, folders and Parquet files of images with masks, to batches."""
