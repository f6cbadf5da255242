"""Images with annotated text, from files or Parquet to batches."""
