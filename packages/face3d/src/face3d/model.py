"""A model file: its network, its embedded face model, its export and its scorer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from accelvision_common.api import BaseStoredModel, Model, OnnxSpec, Samples
from accelvision_common.inference import Arrays
from accelvision_common.lazy import resolve
from accelvision_common.training import Scorer
from face3d.arguments import EvaluateArgs
from face3d.config import Config
from face3d.methods import METHODS
from face3d.morphable.face_model import FaceModel
from face3d.spec import FACE_MODEL, ModelSpec


class StoredModel(BaseStoredModel[ModelSpec]):
    task, spec_type = Config.task, ModelSpec

    def network(self, options: Any) -> nn.Module:
        return self.loaded(lambda: build_network(self.spec), "network.")

    def onnx_spec(self, options: Any) -> OnnxSpec:
        spec: OnnxSpec = resolve(METHODS[self.spec.method].onnx_spec)(self.spec)
        return spec

    def assets(self, options: Any = None) -> Arrays:
        return {FACE_MODEL: self.weights[FACE_MODEL].numpy()} if FACE_MODEL in self.weights else {}


def build_network(spec: ModelSpec) -> nn.Module:
    network: nn.Module = resolve(METHODS[spec.method].network)(spec)
    return network


def build_scorer(model: Model, args: EvaluateArgs, samples: Samples, device: torch.device) -> Scorer:
    scorer: Scorer = resolve(METHODS[model.spec.method].scorer)(model.predictor(args, device=device))
    return scorer


def crop_onnx_spec(size: int, output: str, metadata: Mapping[str, Any]) -> OnnxSpec:
    """The export of a network that takes a batch of square crops."""
    generator = torch.Generator().manual_seed(0)
    return OnnxSpec(
        examples=[{"crop": torch.rand(batch, 3, size, size, generator=generator)} for batch in (2, 1)],
        free_axes={"crop": {0: "batch"}},
        outputs=[output],
        metadata=metadata,
    )


def face_model_weights(model: FaceModel) -> dict[str, Tensor]:
    """The entries that embed a face model in a model file. A licence-gated one has none."""
    return {} if model.gated_at else {FACE_MODEL: torch.tensor(np.frombuffer(model.to_bytes(), np.uint8))}
