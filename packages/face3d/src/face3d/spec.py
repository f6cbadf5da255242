"""What a model file records besides its weights, and what is built from that."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from accelvision_common.errors import UserError, require
from accelvision_common.inference.stored_model import BaseStoredModel
from accelvision_common.media.pixel_mapping import PixelMapping
from face3d.config import CameraConfig, Config, Jaw, LossConfig, NetworkConfig
from face3d.methods.coefficients.network import CoefficientNetwork
from face3d.methods.landmarks.network import LandmarkNetwork
from face3d.morphable.face_model import FaceModel
from face3d.morphable.sources import read_face_model
from face3d.rendering.coefficients import Modes
from face3d.rendering.scene import Scene

FACE_MODEL = "face_model"
"""The entry among the weights that holds an open face model, as the bytes of a safetensors file."""


@dataclass(frozen=True, kw_only=True)
class FaceModelRecord:
    digest: str
    path: Path | None = None
    """Where a licence-gated one was. Any other is in the model file."""
    expression_names: tuple[str, ...] = ()
    licence: str = ""

    @classmethod
    def of(cls, model: FaceModel) -> Self:
        return cls(
            digest=model.digest, path=model.gated_at, expression_names=model.expression_names, licence=model.licence
        )


@dataclass(frozen=True, kw_only=True)
class LandmarkSpec:
    """What a landmark network takes, and what the points that it has learnt mean on the face model."""

    size: int
    jaw: Jaw
    offsets: tuple[tuple[float, ...], ...]
    """(68, 3), in decimetres from the face model's own landmarks."""


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    network: NetworkConfig = field(default_factory=NetworkConfig)
    modes: Modes = field(default_factory=Modes)
    camera: CameraConfig = field(default_factory=CameraConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    """What refinement goes on with."""
    face_model: FaceModelRecord | None = None
    pixel_mapping: PixelMapping = field(default_factory=PixelMapping)
    landmarks: LandmarkSpec | None = None
    """For a network with the head of that name."""

    @classmethod
    def of(cls, config: Config, face_model: FaceModel, pixel_mapping: PixelMapping) -> Self:
        return cls(
            pixel_mapping=pixel_mapping,
            network=replace(config.network, weights=None),
            modes=Modes(*face_model.mode_counts),
            camera=config.camera,
            loss=config.loss,
            face_model=FaceModelRecord.of(face_model),
        )


def embedded(model: FaceModel) -> dict[str, Tensor]:
    """The entries that put a face model into a model file: none for one that is licence-gated."""
    return {} if model.gated_at else {FACE_MODEL: torch.tensor(np.frombuffer(model.to_bytes(), np.uint8))}


class StoredModel(BaseStoredModel[ModelSpec]):
    task, spec_type = Config.task, ModelSpec

    def network(self) -> nn.Module:
        """With its weights, in eval mode."""
        spec = self.spec
        if spec.landmarks is not None:
            return self.loaded(partial(LandmarkNetwork, spec.network, spec.landmarks.size), "network.")
        return self.loaded(partial(CoefficientNetwork, spec.network, spec.modes, spec.camera.size), "network.")

    def without_network(self) -> Self:
        """Enough for `scene`. A network on a device has its own copy of the weights."""
        return replace(self, weights={name: tensor for name, tensor in self.weights.items() if name == FACE_MODEL})

    def scene(self, face_model: Path | None = None) -> Scene:
        """With the face model that the network was trained for, which is at `face_model` if that is given."""
        return Scene(self._face_model(face_model), self.spec.modes, self.spec.camera)

    def _face_model(self, path: Path | None) -> FaceModel:
        record = self.spec.face_model
        if record is None:
            if path is None:
                raise UserError(f"{self.source} was converted without a face model. Give one with --face-model.")
            return read_face_model(path)
        if path is None and record.path is not None:
            path = record.path
            require(
                path.exists(),
                f"{self.source} needs the licence-gated face model that was at {path}. "
                "Say where it is with --face-model.",
            )
        if path is None:
            encoded = self.weights[FACE_MODEL].numpy().tobytes()
            model = FaceModel.from_bytes(encoded, self.source, record.expression_names, record.licence)
        else:
            model = read_face_model(path)
        require(
            model.digest == record.digest,
            f"The face model in {path or self.source} is not the one that {self.source} was made with.",
        )
        return model
