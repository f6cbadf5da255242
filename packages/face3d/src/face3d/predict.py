"""Photos and videos in, faces out: what all of `face3d.predictors` share."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor, nn

from accelvision_common.console import say
from accelvision_common.data.samples import Batch, Samples
from accelvision_common.errors import require
from accelvision_common.inference.image_pipeline import ImageList, PictureInput, ReadsImages, is_several
from accelvision_common.inference.predictor import FrameRecord, Prepared
from accelvision_common.inference.sinks import Sink
from accelvision_common.inference.sources import Inputs, Source, find_image_inputs, find_images_and_clips
from accelvision_common.lazy import resolve
from accelvision_common.storage.outputs import Outputs
from accelvision_common.training.task import Scorer
from face3d.arguments import EvaluateArgs, PredictOptions
from face3d.data.companions import DETECTIONS, Companions
from face3d.data.points import PTS
from face3d.detection.base import Detection, checked_points, given_points
from face3d.drawing import overlay
from face3d.face import Face
from face3d.fitting.fitter import FaceFitter
from face3d.geometry.landmarks import Points
from face3d.original.converter import Face3DConverter
from face3d.outputs.tables import FACES, face_row, write_faces
from face3d.outputs.writer import OVERLAY, PATTERNS, Writer
from face3d.rendering.scene import Scene
from face3d.spec import ModelSpec, StoredModel
from face3d.video import clips


class Photo(NamedTuple):
    image: Image.Image
    points: Points | None = None
    """The 5 or 68 points of its one face, if they are given."""
    identity: Tensor | None = None
    """Of its largest face, if other photos have told it."""


class FaceReconstructor(ReadsImages[Photo, list[Face]]):
    """Reconstructs the faces in a photo. Get one from `face3d.load`."""

    converter = Face3DConverter(StoredModel)
    options_type = PredictOptions
    output_patterns = PATTERNS
    clip_patterns = (clips.TABLE,)
    replicate_on_cpu = True
    spec: ModelSpec

    def __init__(
        self, network: nn.Module, spec: ModelSpec, scene: Callable[[], Scene], options: PredictOptions | None = None
    ) -> None:
        super().__init__(network, spec, options)
        self._read_scene = scene

    @classmethod
    def build(cls, model: StoredModel, options: PredictOptions) -> Self:
        """Of the subclass that suits the model's network."""
        name = "landmarks:LandmarkReconstructor" if model.spec.landmarks else "coefficients:CoefficientReconstructor"
        scene = partial(model.without_network().scene, options.face_model)
        return cast(Self, resolve(f"face3d.predictors.{name}")(model.network(), model.spec, scene, options))

    @classmethod
    def scorer(cls, model: StoredModel, args: EvaluateArgs, samples: Samples, device: torch.device) -> Scorer:
        return cls.for_command(model, args, device).own_scorer()

    @abstractmethod
    def own_scorer(self) -> Scorer: ...

    @abstractmethod
    def locate(self, photo: Photo) -> list[Detection]:
        """The 68 landmarks of each of its faces, from the largest down."""

    def follow(self, image: Image.Image, landmarks: Sequence[Points]) -> list[Detection]:
        """Those of the faces that had these `landmarks` a moment ago which are still there, if that is quick to tell.

        Where any is missing, the frame is searched.
        """
        return []

    def configure(self, options: PredictOptions) -> None:
        require(options.refine >= 0, f"The steps of --refine must be at least 0, not {options.refine}.")
        require(32 <= options.texture_size <= 4096, "--texture-size must be from 32 to 4096.")
        self.options = options

    @cached_property
    def scene(self) -> Scene:
        """Read at first use, since `network` is of use without a licence-gated face model."""
        return self._read_scene().to(self.device)

    @cached_property
    def fitter(self) -> FaceFitter:
        return FaceFitter.of(self.scene, self.spec)

    @cached_property
    def _companions(self) -> Companions:
        return Companions()

    def setup(self) -> None:
        self.writer = Writer(self.scene.model, self.options.formats, self.options.texture_size)

    def __call__(
        self,
        image: PictureInput | ImageList,
        *,
        points: ArrayLike | Tensor | Sequence[Any] | None = None,
        cropped: bool = False,
        refine: int = 0,
    ) -> Any:
        """The faces in a path, PIL image, array or tensor, from the largest down; for several, a list for each.

        None is searched for if `points` gives one face's 5 or 68 points (pixels, y down), or if the image is
        `cropped` already. Several images take an entry of `points` each, which may be None. `refine` is a number
        of steps of fitting each face to the photo.
        """
        self.setup()
        several, reconstructor = is_several(image), self.with_options(cropped=cropped, refine=refine)
        images: list[Any] = list(image) if several else [image]  # type: ignore[arg-type]
        each: list[Any] = list(points) if several and points is not None else [points] * len(images)  # type: ignore[arg-type]
        require(len(each) == len(images), f"There are {len(images)} images, and points for {len(each)}.")

        def read(index: int) -> Photo:
            photo = self.reader(images[index])
            return Photo(photo, None if each[index] is None else checked_points(each[index], photo.size))

        found = reconstructor.predict_many(read, map(self.reader.size, images))
        return found if several else found[0]

    def find_inputs(self, path: Path, output: Path, columns: Sequence[str]) -> Inputs:
        return _with_companions(find_images_and_clips(path, output, columns))

    def read(self, source: Source) -> Photo:
        photo = self.read_image(source)
        return Photo(photo, given_points(source.content, photo.size, self._companions))

    def preprocess(self, item: Photo) -> Prepared[Any]:
        """Each pass of a search depends on the one before, so all of them happen here."""
        return Prepared([], (item, self.locate(item)))

    def postprocess(self, outputs: Sequence[Tensor], prepared: Prepared[Any]) -> list[Face]:
        (image, _, identity), detections = prepared.context
        return [
            self.fitter.face(image, detection, None if place else identity, self.options.refine)
            for place, detection in enumerate(detections)
        ]

    def forward(self, batch: Batch) -> Tensor:
        output: Tensor = self.fast_network(batch["image"] / 255)
        return output

    def render(self, item: Photo, result: list[Face]) -> Image.Image:
        return overlay(item.image, result)

    def write(self, item: Photo, result: list[Face], sink: Sink) -> None:
        if not result:
            say(f"No face was found in {sink.source.location}")
        sink.image(OVERLAY, self.render(item, result), quality=90)
        self.writer.write(item.image, result, item.points, sink)
        sink.summary["faces"] = [face_row(face) for face in result]

    def track(self, item: Photo, time: float, previous: FrameRecord | None) -> list[Face]:
        return clips.track(self, item, time, previous)

    def write_frame(self, item: Photo, result: list[Face], sink: Sink) -> Any:
        return cast(clips.TrackedFaces, result).state

    def write_clip(self, frames: Iterable[FrameRecord], sink: Sink) -> None:
        clips.write_clip(self, frames, sink)

    def summary_files(self) -> Sequence[str]:
        return (FACES,)

    def write_summary(self, sinks: Sequence[Sink], folder: Path, outputs: Outputs) -> None:
        with outputs.writing(folder / FACES) as scratch:
            write_faces(scratch, [(sink.source.name, sink.summary["faces"]) for sink in sinks], self.scene.model)


def find_photos(path: Path, output: Path, columns: Sequence[str] = ()) -> Inputs:
    return _with_companions(find_image_inputs(path, output, columns))


def _with_companions(found: Inputs) -> Inputs:
    """Skip the images that are another's skin mask, and give the rest their `detections/` file as a side file."""
    companions, sources = Companions(), []
    for one in found.sources:
        if one.path and companions.is_mask(one.path):
            found.scan.skipped[one.path] = "skin masks are not inputs"
        else:
            points = one.path and companions.find(one.path, DETECTIONS, (".txt", PTS))
            sources.append(replace(one, side_files=[points] if points else []))
    return replace(found, sources=sources)
