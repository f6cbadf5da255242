"""The `fit` command: faces from a face model and landmarks, with no network of ours."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import NoReturn

import torch
from torch import Tensor, nn

from accelvision_common.commands.predict.command import write_results
from accelvision_common.data.splits.index import spread
from accelvision_common.devices.runtime import Runtime
from accelvision_common.errors import UserError, require
from accelvision_common.inference.sources import Inputs, Source
from accelvision_common.media.images import BadSample
from face3d.arguments import FitArgs, PredictOptions
from face3d.config import PRESETS
from face3d.data.records import Entry, label_in_file, read_photo
from face3d.detection.base import Detection
from face3d.detection.landmarkers import KINDS, read_landmarker
from face3d.fitting.fitter import MAX_SHARING, FaceFitter
from face3d.geometry.landmarks import COUNT, flaw
from face3d.morphable.sources import read_face_model
from face3d.predict import FaceReconstructor, Photo
from face3d.rendering.scene import Scene
from face3d.spec import ModelSpec

_REMEDY = f"Put the 68 points of NAME.jpg in NAME.pts or landmarks/NAME.txt; or give --landmarks with {KINDS}"


def fit(args: FitArgs) -> None:
    args.validate()
    runtime, models = Runtime("cpu", "fp32", fast=args.fast), filter(None, (args.face_model, args.landmarks))
    write_results(runtime, FittedReconstructor(args), args, list(models))


class FittedReconstructor(FaceReconstructor):
    def __init__(self, args: FitArgs) -> None:
        spec = ModelSpec(loss=PRESETS["best"].loss)
        options = PredictOptions(refine=args.refine, formats=args.formats, texture_size=args.texture_size)
        super().__init__(nn.Identity(), spec, lambda: Scene.of(read_face_model(args.face_model), spec.camera), options)
        self._args = self._flags = args
        self._landmarker = read_landmarker(args.landmarks) if args.landmarks else None
        self._identities: dict[PurePosixPath, Tensor] = {}

    @cached_property
    def fitter(self) -> FaceFitter:
        return FaceFitter(self.scene, self.spec.loss, self._args.jaw)

    def find_inputs(self, path: Path, output: Path, columns: Sequence[str]) -> Inputs:
        inputs = super().find_inputs(path, output, columns)
        if self._landmarker is None:
            inputs = replace(inputs, sources=list(map(self._with_label, inputs.sources)))
            has_files = any(one.side_files for one in inputs.sources)
            require(has_files, f"No photo in {path} has landmarks. {_REMEDY}.")
        if self._args.same_person:
            folders = defaultdict(list)
            for source in inputs.sources[: self._args.max_inputs]:
                if source.is_still:
                    folders[_folder(source)].append(source)
            shared = {folder: self._learn_identity(folder, sources) for folder, sources in folders.items()}
            sources = [
                replace(one, side_files=[*one.side_files, *shared.get(_folder(one), ())]) for one in inputs.sources
            ]
            inputs = replace(inputs, sources=sources)
        return inputs

    @torch.no_grad()
    def _learn_identity(self, folder: PurePosixPath, sources: Sequence[Source]) -> list[Path]:
        """Returns the files that the identity depends on."""
        detections, sizes = [], []
        chosen = [sources[index] for index in spread(len(sources), MAX_SHARING)]
        for source in chosen:
            with suppress(UserError):  # which is reported when the photo has its own turn
                photo = self.read(source)
                for largest in self.locate(photo)[:1]:
                    detections.append(largest)
                    sizes.append(photo.image.size)
        if detections:
            self._identities[folder] = self.fitter.shared_identity(detections, sizes)
        return [path for source in chosen for path in (source.path, *source.side_files) if path]

    def _with_label(self, source: Source) -> Source:
        label = source.path and self._companions.label_of(source.path)
        return replace(source, side_files=[label]) if label else source

    def read(self, source: Source) -> Photo:
        identity = self._identities.get(_folder(source))
        if self._landmarker is not None:
            return Photo(self.read_image(source), None, identity)
        if source.path and (labels := self._companions.label_of(source.path)):
            labelled = read_photo(Entry(source.content, partial(label_in_file, labels)), self._args.y_axis)
            return Photo(self.read_image(source), labelled.landmarks, identity)
        image, points, _ = super().read(source)
        if points is None or len(points) != COUNT:
            raise BadSample(f"{source.location}: has {'no' if points is None else 'only five'} landmarks. {_REMEDY}")
        return Photo(image, points, identity)

    def locate(self, photo: Photo) -> list[Detection]:
        if photo.points is not None:
            return [Detection(photo.points)]
        assert self._landmarker is not None
        return [one for one in self._landmarker(photo.image) if not flaw(one.points, photo.image.size)]

    def own_scorer(self) -> NoReturn:
        raise TypeError("A fit has no network to score.")

    def onnx_spec(self) -> NoReturn:
        raise TypeError("A fit has no network to export.")


def _folder(source: Source) -> PurePosixPath:
    return PurePosixPath(source.name).parent
