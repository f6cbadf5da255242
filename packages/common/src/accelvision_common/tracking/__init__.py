"""What a run shows of itself: metrics.jsonl, sample images, the progress bar, W&B and report.html."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
