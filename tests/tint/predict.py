from dataclasses import dataclass

import torch
from PIL import ImageOps
from torch import nn

from accelvision_common.data.pixels import to_tensor
from accelvision_common.inference.conversion import Converter
from accelvision_common.inference.pictures import PicturePredictor
from accelvision_common.inference.predictor import OnnxSpec, Prepared
from accelvision_common.storage.stored_model import Stored
from tests.tint.config import CLASSES, Config


@dataclass(frozen=True)
class Spec:
    width: int

    def build(self):
        hidden = [nn.Flatten(), nn.Linear(3 * 8 * 8, self.width), nn.ReLU()]
        return nn.Sequential(*hidden, nn.Linear(self.width, len(CLASSES)))


class Model(Stored[Spec]):
    task, spec_type = Config.task, Spec


class Classifier(PicturePredictor):
    converter = Converter(Model)
    output_patterns = ("{}.txt",)

    @classmethod
    def build(cls, model, options):
        return cls(model.loaded(model.spec.build, "network."), model.spec)

    def preprocess(self, item):
        return Prepared([{"picture": to_tensor(item.resize((8, 8)))[None]}], None)

    def forward(self, batch):
        return self.fast_network(batch["picture"] / 255)

    def postprocess(self, outputs, prepared):
        return CLASSES[outputs[0].argmax()]

    def render(self, item, result):
        return ImageOps.expand(item, 2, "red" if result == "warm" else "blue")

    def write(self, item, result, sink):
        sink.text("{}.txt", result)

    @classmethod
    def scorer(cls, model, args, samples, device):
        return Accuracy(cls.for_command(model, args, device))

    def onnx_spec(self):
        return OnnxSpec(
            examples=[{"picture": torch.rand(count, 3, 8, 8)} for count in (2, 1)],
            free_axes={"picture": {0: "batch"}},
            outputs=["logits"],
            metadata={"classes": CLASSES},
        )


@dataclass
class Accuracy:
    classifier: Classifier

    def evaluate(self, batch):
        return {"right": self.classifier.forward({"picture": batch["image"]}).argmax(1) == batch["label"]}

    def summarize(self, gathered):
        return {"accuracy": gathered["right"].float().mean().item()}
