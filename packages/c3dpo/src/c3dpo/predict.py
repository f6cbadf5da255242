"""A trained model, ready for keypoints."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from torch import Tensor

from accelvision_common.console import say
from accelvision_common.data.check import Findings
from accelvision_common.data.samples import Batch, Samples, spread
from accelvision_common.data.tables import local_path, read_tables
from accelvision_common.errors import require
from accelvision_common.hub import is_on_hub
from accelvision_common.inference import predictor
from accelvision_common.inference.predictor import OnnxSpec, Prepared
from accelvision_common.inference.sinks import Sink
from accelvision_common.inference.sources import Inputs, Source, find_input_files, names_a_table
from accelvision_common.settings import to_dict
from c3dpo.config import EvaluateArgs, PredictOptions, require_readable
from c3dpo.data.fitting import fitted, liftable, warn_of_scale
from c3dpo.data.formats.arrays import Arrays, read_arrays
from c3dpo.data.inputs import ALL_SUFFIXES, list_inputs
from c3dpo.data.keypoints import Floats, Keypoints, Reading
from c3dpo.data.screening import screened
from c3dpo.data.sources import read_table
from c3dpo.drawing import draw_shapes
from c3dpo.metrics import ShapeScorer
from c3dpo.model.geometry import masked_mean, unproject
from c3dpo.model.lifter import Lifter
from c3dpo.model.spec import ModelSpec, StoredModel
from c3dpo.original.converter import C3DPOConverter

_BATCH_SIZE = 2048
_DRAWN = 8  # samples

Lifted = dict[str, NDArray[Any]]
"""The arrays that `predict` writes, with the points in the input's order."""


class Poses(NamedTuple):
    """The samples of one input, and what is wrong with them."""

    keypoints: Keypoints
    findings: Findings


class _Fitted(NamedTuple):
    given: Keypoints
    slots: list[int]
    """The model's index of each of the given points."""
    rows: NDArray[np.intp]
    """The samples that can be lifted."""


class PoseLifter(predictor.Predictor[Poses, Lifted]):
    """Gives 2D keypoints their depth, and finds the hidden ones. Get one from `c3dpo.load`.

    `network` maps points (S, N, 2) and a boolean mask (S, N) to (S, N, 3). `names` are the points in the order that
    it takes them, and empty if its data had none. `bones` are pairs of their indices.
    """

    converter = C3DPOConverter(StoredModel)
    options_type = PredictOptions
    output_patterns = ("{}.npz", "{}.png")
    spec: ModelSpec

    @classmethod
    def build(cls, model: StoredModel, options: PredictOptions) -> Self:
        return cls(model.lifter(), model.spec, options)

    def configure(self, options: PredictOptions) -> None:
        require_readable(options.min_confidence, options.intrinsics)
        self.options, self.names, self.bones = options, self.spec.names, self.spec.bones

    def __call__(
        self,
        points: ArrayLike | Tensor,
        visible: ArrayLike | Tensor | None = None,
        *,
        class_mask: ArrayLike | Tensor | None = None,
        K: ArrayLike | Tensor | None = None,
        mirror: bool = False,
    ) -> Floats:
        """Points (S, N, 2) as (S, N, 3): x and y as they were given, and depth in the same units.

        `visible` (S, N) holds flags or confidences, and a point that is NaN is hidden too. A perspective model needs
        `K`, (3, 3) or (S, 3, 3). The result is NaN for the points of other classes, and for samples with too few.
        Each argument is an array, a tensor, or a list of the samples'.
        """
        given = {"points": points, "visible": visible, "class_mask": class_mask, "K": K}
        arrays = {name: _on_host(value) for name, value in given.items() if value is not None}
        reading = self._reading()
        if str(getattr(visible, "dtype", "")).endswith("bool"):  # the caller has said which points there are
            reading = replace(reading, zeros="valid")
        keypoints = screened(
            read_arrays(Arrays(arrays, arrays.__getitem__, "The input"), reading), "The input", reading
        )
        require(not reading.findings.errors, "\n".join(reading.findings.errors[:10]))
        (lifted,) = self.with_options(mirror=mirror).predict([Poses(keypoints, reading.findings)])
        for warning in reading.findings.warnings:
            warnings.warn(warning, stacklevel=2)
        return lifted["points"]

    def find_inputs(self, path: Path, output: Path, columns: Sequence[str]) -> Inputs:
        """A source's content is a function that reads it: a file, the frames of a video, or a split of a table."""
        if names_a_table(path):
            tables = read_tables(str(path), columns)
            names = {split: path.stem + (f"-{split}" if len(tables) > 1 else "") for split in tables}
            sources = [
                Source(f"{names[split]}.parquet", str(path), partial(read_table, tables[split])) for split in tables
            ]
            return Inputs(sources, "tables")
        root = local_path(str(path)) if path.exists() or is_on_hub(path) else path
        found = find_input_files(root, output, ALL_SUFFIXES, "keypoint files")
        listing = list_inputs(root, files=[source.content for source in found.sources])
        require(listing.inputs, "\n  ".join([f"There are no keypoint files in {root}.", *listing.warnings]))
        for warning in listing.warnings:
            say(warning)
        return replace(found, sources=[Source(one.name, str(one.path), one.read, one.path) for one in listing.inputs])

    def read(self, source: Source) -> Poses:
        keypoints = source.content(reading := self._reading())
        if (most := self.options.max_samples) is not None:
            keypoints = keypoints.select(np.arange(min(most, len(keypoints))))
        return Poses(keypoints, reading.findings)

    def _reading(self) -> Reading:
        options = self.options
        threshold = self.spec.min_confidence if options.min_confidence is None else options.min_confidence
        return Reading(threshold, zeros=options.zeros, image_size=options.image_size)

    def preprocess(self, item: Poses) -> Prepared[_Fitted]:
        reading = replace(self._reading(), findings=item.findings)
        own, slots = fitted(item.keypoints, self.spec, "the model", reading, self.options.intrinsics)
        warn_of_scale(own, self.spec, item.findings)
        usable = liftable(own, self.spec)
        if sparse := int((~usable & ~own.broken).sum()):
            item.findings.warnings.append(f"{sparse} samples have too few distinct visible points, and come out as NaN")
        rows = np.flatnonzero(usable)
        names = ("points", "visible", "class_mask", "intrinsics")
        batch = {name: torch.from_numpy(getattr(own, name)[rows]) for name in names}
        return Prepared([batch] if len(rows) else [], _Fitted(item.keypoints, slots, rows))

    def batch_size(self, inputs: Batch) -> int:
        return _BATCH_SIZE

    def forward(self, batch: Batch) -> Tensor:
        """(B, N, 3), and NaN for the points of other classes. Under perspective, then the same in the camera's axes."""
        found: Tensor = self.fast_network(batch["points"], batch["visible"], batch.get("intrinsics")).mT
        perspective = self.spec.camera.is_perspective
        if self.options.mirror:
            found[:, 2:] = (2 * masked_mean(found[:, 2:], batch["class_mask"]) if perspective else 0) - found[:, 2:]
        if perspective:
            found = torch.cat([found, unproject(found, batch["intrinsics"])], dim=1)
        return torch.where(batch["class_mask"][:, None], found, torch.nan).mT

    def postprocess(self, outputs: Sequence[Tensor], prepared: Prepared[_Fitted]) -> Lifted:
        keypoints, slots, rows = prepared.context
        names = ("points", "camera_points") if self.spec.camera.is_perspective else ("points",)
        found = np.full((len(keypoints), self.spec.points, 3 * len(names)), np.nan, np.float32)
        if outputs:
            found[rows] = outputs[0].cpu().numpy()
        position = {slot: index for index, slot in enumerate(slots)}
        bones = [(position[a], position[b]) for a, b in self.bones if a in position and b in position]
        return {
            **dict(zip(names, np.split(found[:, slots], len(names), axis=2), strict=True)),
            "visible": keypoints.visible,
            **keypoints.identifiers(),
            "names": np.array(keypoints.names or self.names, str),
            "skeleton": np.array(bones or keypoints.bones, np.int64).reshape(-1, 2),
        }

    def render(self, item: Poses, result: Lifted) -> Image.Image:
        shapes = result.get("camera_points", result["points"])
        rows = np.flatnonzero(np.isfinite(shapes).any((1, 2)))
        drawn = rows[spread(len(rows), _DRAWN)] if len(rows) else [0]
        return draw_shapes(shapes[drawn], result["visible"][drawn], result["skeleton"].tolist())

    def write(self, item: Poses, result: Lifted, sink: Sink) -> None:
        with sink.file("{}.npz") as scratch:
            np.savez(scratch, allow_pickle=False, **result)
        sink.image("{}.png", self.render(item, result))
        path, errors = sink.path("{}.npz"), item.findings.errors
        for warning in item.findings.warnings:
            say(f"{path.name}: {warning}")
        require(not errors, "\n  ".join([f"{path} has NaN for the samples that could not be read:", *errors]))

    @classmethod
    def scorer(cls, model: StoredModel, args: EvaluateArgs, samples: Samples, device: torch.device) -> ShapeScorer:
        return ShapeScorer(cast(Lifter, cls.for_command(model, args, device).fast_network))

    def onnx_spec(self) -> OnnxSpec:
        spec, random = self.spec, torch.Generator().manual_seed(0)

        def example(count: int) -> dict[str, Tensor]:
            visible = torch.rand(count, spec.points, generator=random) > 0.2
            visible[:, :2] = True
            points = torch.randn(count, spec.points, 2, generator=random) / spec.normalize.rescale
            camera = {"intrinsics": torch.tensor([[9.0, 8.0, 0.2, 0.1]]).repeat(count, 1)}
            return {"points": points, "visible": visible} | (camera if spec.camera.is_perspective else {})

        examples = [example(3), example(1), example(8)]
        return OnnxSpec(
            examples=examples,
            free_axes={name: {0: "batch"} for name in examples[0]},
            outputs=["points_3d"],
            metadata={
                "points": "float32 (batch, N, 2), x right and y down, in the data's own units: the graph normalises "
                "them",
                "visible": "bool (batch, N)",
                **({"intrinsics": "float32 (batch, 4): fx, fy, cx, cy"} if spec.camera.is_perspective else {}),
                "points_3d": "float32 (batch, N, 3): x, y and depth. Only the points of a sample's own class mean "
                "anything",
                **{name: to_dict(getattr(spec, name)) for name in ("names", "bones", "classes", "normalize")},
            },
        )


def _on_host(value: Any) -> Any:
    if isinstance(value, list | tuple) and value and isinstance(value[0], Tensor):
        return [_on_host(sample).numpy() for sample in value]
    return value.detach().cpu().float() if isinstance(value, Tensor) else value


Predictor = PoseLifter  # its name in 0.1
