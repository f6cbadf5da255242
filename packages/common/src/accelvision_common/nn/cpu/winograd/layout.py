"""The block sizes and the argument record that Python and the compiled kernel share.

An address is counted in floats (the byte address divided by four), so it can be added to an index.
"""

import numpy as np
import torch

LANES = {"AVX512": 16, "AVX2": 8}.get(torch.backends.cpu.get_cpu_capability(), 4)  # floats in a vector register
CHANNEL_MULTIPLE = 64  # both channel counts must be multiples of this, which BLOCK_COLUMNS and FILTER_DEPTH divide
BLOCK_ROWS = 6  # a block of a matrix product is summed in registers
BLOCK_COLUMNS = LANES * (4 if LANES == 16 else 2)
PANEL_DEPTH = 128  # a panel is this many rows of BLOCK_COLUMNS of the right factor, and fits the L1 cache
FILTER_DEPTH = 64  # 36 panels of this many rows of filters fit the L2 cache

PLANES = np.dtype([(name, np.int64) for name in ("address", "columns", "stride")])
"""36 matrices that lie `stride` floats apart, one for each position in a transformed tile."""

ARGUMENTS = np.dtype(
    [
        *((name, np.int64) for name in ("height", "width", "in_channels", "out_channels", "reflect")),
        # A strip is a row of tiles. Strips are numbered through the whole batch, and processed in rounds.
        *((name, np.int64) for name in ("strips", "strips_per_round")),
        # Addresses of channels-last tensors. A pass computes those of y, grad_x and grad_weight that are not 0.
        *((name, np.int64) for name in ("x", "weight", "bias", "y", "grad_y", "grad_x", "grad_weight")),
        # Pixels outside the image are read from a row of zeros, and written to a spare row of the thread.
        *((name, np.int64) for name in ("zeros", "spare_rows")),
        ("stores_filters", np.int64),  # if not, `filters` has room for one panel for each thread
        *((name, PLANES) for name in ("inputs", "outputs", "filters", "grad_filters")),
    ]
)
