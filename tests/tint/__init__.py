"""The contract suite's support for examples/tint, which is not installed."""

import sys

from tests.support import ROOT

sys.path.append(str(ROOT / "examples" / "tint" / "src"))
