"""Using a trained model: on single inputs, over a folder, or as ONNX."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
