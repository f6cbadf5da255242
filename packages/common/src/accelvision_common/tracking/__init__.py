"""What a run shows of itself: metrics.jsonl, sample images, the progress bar, W&B and report.html."""
