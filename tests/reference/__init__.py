"""Outputs of the original codebases, and the repeatable stand-in weights and inputs that they were run on.

A stand-in tensor depends only on its name in the original's checkpoint and on its shape, so none is stored.
"""

import json
import math
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

FOLDER = Path(__file__).parent


@cache
def cases(task):
    return load_file(FOLDER / task / "cases.safetensors")


def noise(name, shape):
    """Uniform float32 in [-1, 1), from a generator whose stream NumPy has frozen."""
    values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, size=shape)
    return torch.from_numpy(np.asarray(values, dtype=np.float32))


def fill(name, shape):
    """One entry of a state dict, scaled to keep the activations of a deep network near 1."""
    if name.endswith("num_batches_tracked"):
        return torch.zeros(shape, dtype=torch.int64)
    if len(shape) >= 2:
        return noise(name, shape) * math.sqrt(3 / math.prod(shape[1:]))
    return 1 + 0.25 * noise(name, shape) if name.endswith(("weight", "running_var")) else 0.1 * noise(name, shape)


def layout(task, name):
    """The names and shapes in an original's state dict."""
    return json.loads((FOLDER / task / f"{name}.keys.json").read_text())


def state_dict(task, name):
    return {key: fill(key, shape) for key, shape in layout(task, name).items()}
