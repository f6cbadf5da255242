"""Pictures with annotated text, from files or tables to batches."""
