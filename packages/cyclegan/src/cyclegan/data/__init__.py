"""From folders or Parquet files of pictures to batches."""
