"""The training engine of the accelvision tasks. Importing this package does not import torch."""

import os

from accelvision_common.errors import RunError, UserError

__version__ = "0.3.0"
__all__ = ["RunError", "UserError"]

# ONNX Runtime reads this once, when it is imported, and without it sends usage data to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
