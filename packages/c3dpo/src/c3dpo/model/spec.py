"""What a model file records besides its weights, and the networks that are built from that."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from accelvision_common.errors import UserError
from accelvision_common.settings import from_dict
from accelvision_common.storage.model_file import read_model
from accelvision_common.storage.tensors import under
from c3dpo.config import Bones, CameraConfig, CanonicalConfig, Config, NetworkConfig, NormalizeConfig
from c3dpo.model.lifter import Lifter
from c3dpo.model.networks import Canonicalizer


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    points: int
    names: tuple[str, ...] = ()
    bones: Bones = ()
    classes: tuple[tuple[int, ...], ...] = ()
    """The points of each class, where there are several."""
    min_confidence: float = Config.min_confidence
    network: NetworkConfig = field(default_factory=NetworkConfig)
    canonical: CanonicalConfig = field(default_factory=CanonicalConfig)
    normalize: NormalizeConfig = field(default_factory=lambda: NormalizeConfig(scale="fixed"))
    camera: CameraConfig = field(default_factory=CameraConfig)

    def lifter(self) -> Lifter:
        return Lifter(self.points, self.network, self.normalize, self.camera)

    def canonicalizer(self) -> Canonicalizer | None:
        return Canonicalizer(self.points, self.network, self.canonical) if self.canonical.use else None


@dataclass(frozen=True)
class StoredModel:
    """A spec with its weights, which are named `lifter.` and `canonicalizer.`."""

    spec: ModelSpec
    weights: dict[str, Tensor]
    source: str | Path

    @classmethod
    def read(cls, source: str | Path) -> Self:
        model = read_model(source, Config.task)
        return cls(from_dict(ModelSpec, model.settings, source), model.weights, source)

    def lifter(self) -> Lifter:
        """With its weights, and for prediction only."""
        with torch.device("meta"):
            lifter = self.spec.lifter()
        try:
            lifter.load_state_dict(under("lifter.", self.weights), assign=True)
        except RuntimeError as error:
            raise UserError(f"The weights in {self.source} do not fit its settings. {error}") from None
        lifter.eval().factorizer.trunk.fold_norms()
        return lifter.eval().requires_grad_(False)
