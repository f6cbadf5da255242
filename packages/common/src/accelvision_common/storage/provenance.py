"""The record in a model file of the data that the model, and any model that it started from, was trained on."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

Digests = NDArray[np.uint64]
DIGEST_BYTES = 6
"""Among ten million stored digests, a new sample matches one by chance once in 28 million times."""

_COLUMNS = ("samples", "groups", "validation")
_NONE: Callable[[], Digests] = partial(np.array, (), np.uint64)


@dataclass(frozen=True, eq=False)
class Provenance:
    """Sorted short digests, from which no sample and no name can be recovered."""

    samples: Digests = field(default_factory=_NONE)
    groups: Digests = field(default_factory=_NONE)
    validation: Digests = field(default_factory=_NONE)
    """The samples that chose this model, or one that it started from."""
    patterns: tuple[str, ...] = ()
    """The values of --group-by that `groups` were derived with."""

    @cached_property
    def text(self) -> str:
        return json.dumps({"group_by": self.patterns} | {name: _encode(getattr(self, name)) for name in _COLUMNS})

    @classmethod
    def parse(cls, text: str) -> Self:
        values = json.loads(text)
        samples, groups, validation = (_decode(values[name]) for name in _COLUMNS)
        return cls(samples, groups, validation, tuple(values["group_by"]))


def _encode(digests: Digests) -> str:
    return base64.b64encode(digests.astype(">u8").view(np.uint8).reshape(-1, 8)[:, -DIGEST_BYTES:].tobytes()).decode()


def _decode(text: str) -> Digests:
    packed = np.frombuffer(base64.b64decode(text), np.uint8).reshape(-1, DIGEST_BYTES)
    return np.pad(packed, ((0, 0), (8 - DIGEST_BYTES, 0))).view(">u8").ravel().astype(np.uint64)
