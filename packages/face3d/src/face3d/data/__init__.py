"""From photos and their landmarks to batches of aligned crops."""
