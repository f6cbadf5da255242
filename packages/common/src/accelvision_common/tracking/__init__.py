"""What a run shows of itself: metrics.jsonl, sample pictures, the progress bar, W&B and report.html."""
