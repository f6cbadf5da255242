"""The `fit` command, which reconstructs faces from a face model and landmarks, with no trained network."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from torch import nn

from accelvision_common.api import BadSample, Predictor, TorchBackend
from accelvision_common.commands import write_results
from accelvision_common.data import spread
from accelvision_common.devices import Runtime
from accelvision_common.errors import UserError, require
from accelvision_common.inference import Array, Inputs, Network, Source
from face3d.arguments import FitArgs, PredictOptions
from face3d.config import PRESETS
from face3d.data.labels import label_in_file
from face3d.data.records import Entry, read_record
from face3d.detection.base import Detection
from face3d.detection.landmarkers import KINDS, read_landmarker
from face3d.face import FaceInput
from face3d.fitting.fitter import MAX_IDENTITY_VIEWS, FaceFitter
from face3d.geometry.landmarks import COUNT, invalid_reason
from face3d.morphable.face_model import FaceModel
from face3d.morphable.sources import read_face_model
from face3d.predict import FacePipeline
from face3d.rendering.scene import Scene
from face3d.spec import ModelSpec

_HINT = f"Put the 68 points of NAME.jpg in NAME.pts or landmarks/NAME.txt, or give --landmarks with {KINDS}"


def fit(args: FitArgs) -> None:
    args.validate()
    runtime, model_files = Runtime("cpu", "fp32", fast=args.fast), filter(None, (args.face_model, args.landmarks))
    write_results(runtime, Predictor(FitPipeline(args), TorchBackend(nn.Identity())), args, list(model_files))


class FitPipeline(FacePipeline):
    """Takes the landmarks from label files, or from another library's model."""

    def __init__(self, args: FitArgs) -> None:
        names = ("refine", "formats", "texture_size", "value_range", "bands")
        options = PredictOptions(**{name: getattr(args, name) for name in names})
        super().__init__(ModelSpec(loss=PRESETS["best"].loss), options)
        self._args = args
        self._landmarker = read_landmarker(args.landmarks) if args.landmarks else None
        self._identities: dict[PurePosixPath, Array] = {}

    @cached_property
    def face_model(self) -> FaceModel:
        return read_face_model(self._args.face_model)

    @cached_property
    def scene(self) -> Scene:
        return Scene.of(self.face_model, self.spec.camera)

    def build_fitter(self) -> FaceFitter:
        return FaceFitter(self.scene, self.spec.loss, self._args.jaw)

    def find_inputs(self, path: Path, output: Path, columns: Sequence[str]) -> Inputs:
        inputs = super().find_inputs(path, output, columns)
        sources = list(inputs.sources)
        if self._landmarker is None:
            sources = list(map(self._with_label, sources))
            require(any(one.side_files for one in sources), f"No image in {path} has landmarks. {_HINT}.")
        if self._args.same_person:
            folders = defaultdict(list)
            for source in sources[: self._args.max_inputs]:
                if source.is_still:
                    folders[_folder(source)].append(source)
            used = {folder: self._fit_identity(folder, own) for folder, own in folders.items()}
            sources = [replace(one, side_files=[*one.side_files, *used.get(_folder(one), ())]) for one in sources]
        return replace(inputs, sources=sources)

    def _fit_identity(self, folder: PurePosixPath, sources: Sequence[Source]) -> list[Path]:
        """Returns the files that the identity depends on."""
        detections, sizes = [], []
        chosen = [sources[index] for index in spread(len(sources), MAX_IDENTITY_VIEWS)]
        for source in chosen:
            with suppress(UserError):  # it is reported when the image itself is processed
                item = self.read(source)
                for largest in self.locate(item)[:1]:
                    detections.append(largest)
                    sizes.append(item.image.size)
        if detections:
            self._identities[folder] = self.fitter.shared_identity(detections, sizes)
        return [path for source in chosen for path in (source.path, *source.side_files) if path]

    def _with_label(self, source: Source) -> Source:
        label = source.path and self.side_files.label_of(source.path)
        return replace(source, side_files=[label]) if label else source

    def read(self, source: Source) -> FaceInput:
        identity = self._identities.get(_folder(source))
        if self._landmarker is not None:
            return FaceInput(self.read_image(source), None, identity)
        if source.path and (label := self.side_files.label_of(source.path)):
            record = read_record(Entry(source.content, partial(label_in_file, label)), self._args.y_axis)
            return FaceInput(self.read_image(source), record.landmarks, identity)
        item = super().read(source)
        if item.points is None or len(item.points) != COUNT:
            raise BadSample(f"{source.location}: has {'no' if item.points is None else 'only five'} landmarks. {_HINT}")
        return item._replace(identity=identity)

    def locate(self, item: FaceInput, network: Network | None = None) -> list[Detection]:
        if item.points is not None:
            return [Detection(item.points)]
        assert self._landmarker is not None
        return [one for one in self._landmarker(item.image) if not invalid_reason(one.points, item.image.size)]


def _folder(source: Source) -> PurePosixPath:
    return PurePosixPath(source.name).parent
