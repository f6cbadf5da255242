"""The steps before and after the network. This module imports no torch, so an ONNX export runs without it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image, ImageOps

from accelvision_common.api import ImagePipeline, Prepared, Writer, to_array
from tint.config import CLASSES, SIZE


@dataclass(frozen=True)
class Spec:
    """What a model file records besides its weights."""

    width: int


class LabelWriter(Writer[Image.Image, str]):
    patterns = ("{}.txt",)

    def write(self, item: Image.Image, result: str, sink: Any) -> None:
        sink.text("{}.txt", result)


class Classification(ImagePipeline[Image.Image, str]):
    spec_type = Spec

    def preprocess(self, item: Image.Image) -> Prepared[None]:
        return Prepared([{self.input_name: to_array(item.resize(SIZE))[None]}], None)

    def postprocess(self, outputs: Sequence[Any], context: None) -> str:
        return CLASSES[int(outputs[0].argmax())]

    def render(self, item: Image.Image, result: str) -> Image.Image:
        return ImageOps.expand(item, 2, "red" if result == "warm" else "blue")

    def writer(self) -> LabelWriter:
        return LabelWriter()
