"""The network, its model file and its score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from accelvision_common.api import BaseStoredModel, Batch, Model, OnnxSpec, Predictor, to_image
from tint.config import CLASSES, SIZE, Config
from tint.pipeline import Spec


def build_network(spec: Spec) -> nn.Module:
    hidden = [nn.Flatten(), nn.Linear(3 * SIZE[0] * SIZE[1], spec.width), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(spec.width, len(CLASSES)))


class StoredModel(BaseStoredModel[Spec]):
    task, spec_type = Config.task, Spec

    def network(self, options: Any) -> nn.Module:
        return self.loaded(lambda: build_network(self.spec), "network.")

    def onnx_spec(self, options: Any) -> OnnxSpec:
        return OnnxSpec(
            examples=[{"picture": torch.rand(count, 3, *SIZE)} for count in (2, 1)],
            free_axes={"picture": {0: "batch"}},
            outputs=["logits"],
            metadata={"classes": CLASSES},
        )


@dataclass
class Accuracy:
    predictor: Predictor[Any, str]

    def evaluate(self, batch: Batch) -> dict[str, Tensor]:
        found = self.predictor.predict([to_image(image) for image in batch["image"]])
        return {"right": batch["label"].new_tensor([CLASSES.index(name) for name in found]) == batch["label"]}

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        return {"accuracy": gathered["right"].float().mean().item()}


def build_scorer(model: Model, args: Any, samples: Any, device: torch.device) -> Accuracy:
    return Accuracy(model.predictor(args))
