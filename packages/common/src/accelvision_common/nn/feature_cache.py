"""Caches the features of a frozen encoder, so that each image passes through it once."""

import hashlib
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from accelvision_common.nn.precision import float32


class FeatureCache:
    """Caches features until `limit` bytes are in use, and recomputes the rest each time.

    Cached and recomputed features are identical, so a resumed run, whose cache is empty, stays exact. All images are
    used equally often, so eviction would gain nothing.
    """

    def __init__(self, limit: int) -> None:
        self._free_bytes = limit
        self._features: dict[Hashable, Tensor] = {}
        self.is_full = False
        # As a decorator, this would import torch's compiler with this module, and slow down `predict`.
        self.get: Callable[[Hashable, Callable[[], Tensor], torch.device], Tensor] = torch.compiler.disable(self._get)

    def _get(self, key: Hashable, compute: Callable[[], Tensor], device: torch.device) -> Tensor:
        """The cached or newly computed features on `device`. The result of `compute` must depend only on `key`."""
        if (features := self._features.get(key)) is not None:
            return features
        with torch.no_grad(), float32(device):
            features = compute()
        if features.nbytes <= self._free_bytes:
            self._free_bytes -= features.nbytes
            self._features[key] = features
        else:
            self.is_full = True
        return features


def content_key(image: Tensor) -> Hashable:
    """A cache key from an image's pixels. On an accelerator, this synchronises with the device."""
    return image.shape, hashlib.sha256(image.contiguous().cpu().numpy().data).digest()
