"""The command line that every task shares. Nothing here imports torch before the arguments are understood."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
