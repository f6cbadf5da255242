"""The training engine of the accelvision tasks. Importing this package does not import torch."""

from accelvision_common.errors import RunError, UserError

__version__ = "0.2.0"
__all__ = ["RunError", "UserError"]
