"""The features of a frozen encoder, kept so that each image passes through it once."""

import hashlib
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from accelvision_common.nn.precision import float32


class FeatureCache:
    """Keeps features until `limit` bytes are in use, and computes the others each time.

    A feature is the same whether it was kept or not, so a resumed run, whose cache is empty, stays exact. Every
    image is needed as often as any other, so evicting one to admit another would gain nothing.
    """

    def __init__(self, limit: int) -> None:
        self._room = limit
        self._kept: dict[Hashable, Tensor] = {}
        self.is_full = False
        # Not a decorator, which would have `predict` wait for the compiler's import.
        self.get: Callable[[Hashable, Callable[[], Tensor], torch.device], Tensor] = torch.compiler.disable(self._get)

    def _get(self, key: Hashable, compute: Callable[[], Tensor], device: torch.device) -> Tensor:
        """What `compute` gives on `device`, in which it must depend on nothing but `key`."""
        if (features := self._kept.get(key)) is not None:
            return features
        with torch.no_grad(), float32(device):
            features = compute()
        if features.nbytes <= self._room:
            self._room -= features.nbytes
            self._kept[key] = features
        else:
            self.is_full = True
        return features


def content_key(image: Tensor) -> Hashable:
    """For an image that has no name. On an accelerator, it waits for the device."""
    return image.shape, hashlib.sha256(image.contiguous().cpu().numpy().data).digest()
