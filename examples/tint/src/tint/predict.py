from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from PIL import Image, ImageOps
from torch import Tensor, nn

from accelvision_common.api import (
    BaseStoredModel,
    Batch,
    Converter,
    OnnxSpec,
    PicturePredictor,
    Prepared,
    Samples,
    to_tensor,
)
from tint.config import CLASSES, SIZE, Config


@dataclass(frozen=True)
class Spec:
    """What a model file records besides its weights."""

    width: int

    def build(self) -> nn.Module:
        hidden = [nn.Flatten(), nn.Linear(3 * SIZE[0] * SIZE[1], self.width), nn.ReLU()]
        return nn.Sequential(*hidden, nn.Linear(self.width, len(CLASSES)))


class StoredModel(BaseStoredModel[Spec]):
    task, spec_type = Config.task, Spec


class Classifier(PicturePredictor[str]):
    converter = Converter(StoredModel)
    output_patterns = ("{}.txt",)

    @classmethod
    def build(cls, model: StoredModel, options: Any) -> Self:
        return cls(model.loaded(model.spec.build, "network."), model.spec)

    def preprocess(self, item: Image.Image) -> Prepared[None]:
        return Prepared([{"picture": to_tensor(item.resize(SIZE))[None]}], None)

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.fast_network(batch["picture"] / 255)
        return logits

    def postprocess(self, outputs: Sequence[Tensor], prepared: Prepared[None]) -> str:
        return CLASSES[int(outputs[0].argmax())]

    def render(self, item: Image.Image, result: str) -> Image.Image:
        return ImageOps.expand(item, 2, "red" if result == "warm" else "blue")

    def write(self, item: Image.Image, result: str, sink: Any) -> None:
        sink.text("{}.txt", result)

    @classmethod
    def scorer(cls, model: StoredModel, args: Any, samples: Samples, device: torch.device) -> "Accuracy":
        return Accuracy(cls.for_command(model, args, device))

    def onnx_spec(self) -> OnnxSpec:
        return OnnxSpec(
            examples=[{"picture": torch.rand(count, 3, *SIZE)} for count in (2, 1)],
            free_axes={"picture": {0: "batch"}},
            outputs=["logits"],
            metadata={"classes": CLASSES},
        )


@dataclass
class Accuracy:
    classifier: Classifier

    def evaluate(self, batch: Batch) -> dict[str, Tensor]:
        return {"right": self.classifier.forward({"picture": batch["image"]}).argmax(1) == batch["label"]}

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        return {"accuracy": gathered["right"].float().mean().item()}
