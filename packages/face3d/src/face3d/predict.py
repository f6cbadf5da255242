"""A trained network with its face model, ready for photos."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor, nn

from accelvision_common.console import say
from accelvision_common.data.pixels import to_tensor
from accelvision_common.data.samples import Batch, Samples
from accelvision_common.errors import require
from accelvision_common.inference.pictures import PictureInput, PictureList, ReadsPictures, is_several
from accelvision_common.inference.predictor import OnnxSpec, Prepared
from accelvision_common.inference.sinks import Sink
from accelvision_common.inference.sources import Inputs, Source, find_pictures, find_pictures_and_clips
from accelvision_common.settings import to_dict
from face3d import refinement
from face3d.config import EvaluateArgs, PredictOptions
from face3d.data.alignment import Alignment
from face3d.data.companions import Companions
from face3d.data.skin import skin_attention
from face3d.detection import checked_points, detect, given_points
from face3d.drawing import cut_outs, overlay
from face3d.landmarks import Points, flaw
from face3d.metrics import FaceScorer
from face3d.model.coefficients import Coefficients
from face3d.model.spec import ModelSpec, StoredModel
from face3d.original.converter import Face3DConverter
from face3d.outputs import OVERLAY, PATTERNS, Writer
from face3d.reconstruction import Face
from face3d.rendering.scene import Scene

_REALIGNMENTS = 2


class Photo(NamedTuple):
    image: Image.Image
    points: Points | None
    """The 5 or 68 points of its one face, if they are given."""


class _Crops(NamedTuple):
    photo: Photo
    alignments: list[Alignment]
    crops: list[Image.Image]


class FaceReconstructor(ReadsPictures[Photo, list[Face]]):
    """Reconstructs the faces in a photo. Get one from `face3d.load`.

    `network` maps aligned crops (N, 3, 224, 224), RGB in [0, 1], to coefficients.
    """

    converter = Face3DConverter(StoredModel)
    options_type = PredictOptions
    output_patterns = PATTERNS
    replicate_on_cpu = True
    spec: ModelSpec

    def __init__(
        self, network: nn.Module, spec: ModelSpec, scene: Callable[[], Scene], options: PredictOptions | None = None
    ) -> None:
        super().__init__(network, spec, options)
        self._read_scene = scene

    @classmethod
    def build(cls, model: StoredModel, options: PredictOptions) -> Self:
        return cls(model.network(), model.spec, partial(model.without_network().scene, options.face_model), options)

    def configure(self, options: PredictOptions) -> None:
        require(options.refine >= 0, f"The steps of --refine must be at least 0, not {options.refine}.")
        require(32 <= options.texture_size <= 4096, "--texture-size must be from 32 to 4096.")
        self.options = options

    @cached_property
    def scene(self) -> Scene:
        """Read at first use, since `network` is of use without a licence-gated face model."""
        return self._read_scene().to(self.device)

    @cached_property
    def _companions(self) -> Companions:
        return Companions()

    def setup(self) -> None:
        self._writer = Writer(self.scene.model, self.options.formats, self.options.texture_size)

    def __call__(
        self,
        image: PictureInput | PictureList,
        *,
        points: ArrayLike | Tensor | Sequence[Any] | None = None,
        cropped: bool = False,
        refine: int = 0,
    ) -> Any:
        """The faces in a path, PIL image, array or tensor, from the largest down; for several, a list for each.

        None is searched for if `points` gives one face's 5 or 68 points (pixels, y down), or if the picture is
        `cropped` already. Several pictures take an entry of `points` each, which may be None. `refine` is a number
        of steps of fitting each face to the photo.
        """
        self.setup()
        several, reconstructor = is_several(image), self.with_options(cropped=cropped, refine=refine)
        images: list[Any] = list(image) if several else [image]  # type: ignore[arg-type]
        each: list[Any] = list(points) if several and points is not None else [points] * len(images)  # type: ignore[arg-type]
        require(len(each) == len(images), f"There are {len(images)} pictures, and points for {len(each)}.")

        def read(index: int) -> Photo:
            photo = self.reader(images[index])
            return Photo(photo, None if each[index] is None else checked_points(each[index], photo.size))

        found = reconstructor.predict_many(read, map(self.reader.size, images))
        return found if several else found[0]

    def find_inputs(self, path: Path, output: Path, columns: Sequence[str]) -> Inputs:
        return _without_masks(find_pictures_and_clips(path, output, columns))

    def read(self, source: Source) -> Photo:
        photo = self.read_picture(source)
        return Photo(photo, given_points(source.content, photo.size, self._companions))

    def preprocess(self, item: Photo) -> Prepared[_Crops]:
        size, camera = item.image.size, self.spec.camera
        if self.options.cropped:
            alignments = [Alignment.whole(size, camera)]
        elif item.points is not None:
            alignments = [Alignment.of(item.points, size, camera)]
        else:
            alignments = [self._realigned(item, Alignment.of(guess, size, camera)) for guess in detect(item.image)]
        return self._cut(item, alignments)

    def _cut(self, photo: Photo, alignments: list[Alignment]) -> Prepared[_Crops]:
        crops = [alignment.cut(photo.image) for alignment in alignments]
        return Prepared([{"image": to_tensor(crop)[None]} for crop in crops], _Crops(photo, alignments, crops))

    def _realigned(self, photo: Photo, alignment: Alignment) -> Alignment:
        """By the network's own landmarks, which are far better than a detector's box."""
        for _ in range(_REALIGNMENTS):
            [[output]] = self.run([self._cut(photo, [alignment])])
            landmarks = alignment.to_photo(self.scene.build(self.scene.split(output)).landmarks[0].cpu().numpy())
            if not np.isfinite(landmarks).all() or flaw(landmarks, photo.image.size):
                break
            alignment = Alignment.of(landmarks, photo.image.size, self.spec.camera)
        return alignment

    def forward(self, batch: Batch) -> Tensor:
        coefficients: Tensor = self.fast_network(batch["image"] / 255)
        return coefficients

    def postprocess(self, outputs: Sequence[Tensor], prepared: Prepared[_Crops]) -> list[Face]:
        photo, alignments, crops = prepared.context
        return [self._face(photo.points, *each) for each in zip(outputs, alignments, crops, strict=True)]

    def _face(self, given: Points | None, output: Tensor, alignment: Alignment, crop: Image.Image) -> Face:
        scene = self.scene
        if steps := self.options.refine:
            points = None if given is None else output.new_tensor(alignment.to_crop(given))[None]
            pixels, attention = (to_tensor(one)[None].to(output.device) / 255 for one in (crop, skin_attention(crop)))
            output = refinement.refine(scene, self.spec.loss, output, pixels, attention, points, steps)
        mesh = scene.build(scene.split(output))
        return Face.of(scene, mesh, alignment, crop, cut_outs(scene.render(mesh))[0])

    def render(self, item: Photo, result: list[Face]) -> Image.Image:
        return overlay(item.image, result)

    def write(self, item: Photo, result: list[Face], sink: Sink) -> None:
        if not result:
            say(f"No face was found in {sink.source.location}")
        sink.image(OVERLAY, self.render(item, result), quality=90)
        self._writer.write(item.image, result, item.points, sink)

    @classmethod
    def scorer(cls, model: StoredModel, args: EvaluateArgs, samples: Samples, device: torch.device) -> FaceScorer:
        reconstructor = cls.for_command(model, args, device)
        return FaceScorer(reconstructor.forward, reconstructor.scene)

    def onnx_spec(self) -> OnnxSpec:
        spec, size, random = self.spec, self.spec.camera.size, torch.Generator().manual_seed(0)
        return OnnxSpec(
            examples=[{"crop": torch.rand(batch, 3, size, size, generator=random)} for batch in (2, 1)],
            free_axes={"crop": {0: "batch"}},
            outputs=["coefficients"],
            metadata={
                "crop": f"float32 NCHW, RGB, value / 255; {size} px square, aligned by five points",
                "coefficients": dict(zip(Coefficients._fields, spec.modes.widths, strict=True)),
                "expression_names": spec.face_model.expression_names if spec.face_model else (),
                "expression_range": "clamp exp to [0, 1] where the expressions have names",
                "camera": to_dict(spec.camera),
            },
        )


def find_photos(path: Path, output: Path, columns: Sequence[str] = ()) -> Inputs:
    return _without_masks(find_pictures(path, output, columns))


def _without_masks(found: Inputs) -> Inputs:
    """The pictures that are not another's skin mask."""
    companions = Companions()
    return replace(found, sources=[one for one in found.sources if not (one.path and companions.is_mask(one.path))])


Predictor = FaceReconstructor  # its name in 0.1
