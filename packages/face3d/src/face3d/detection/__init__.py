"""Face detectors and landmark models of other libraries, and tracking. Nothing here imports torch."""
