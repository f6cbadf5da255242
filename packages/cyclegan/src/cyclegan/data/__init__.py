"""From folders or Parquet files of images to batches."""
