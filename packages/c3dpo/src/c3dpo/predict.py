"""A trained model, ready for keypoints."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from accelvision_common.config.serialization import to_dict
from accelvision_common.console import say
from accelvision_common.data.findings import Findings
from accelvision_common.data.samples import Batch, Samples
from accelvision_common.data.splits.index import spread
from accelvision_common.data.tables import local_path, read_tables
from accelvision_common.errors import require
from accelvision_common.inference import predictor
from accelvision_common.inference.predictor import OnnxSpec, Prepared
from accelvision_common.inference.sinks import Sink
from accelvision_common.inference.sources import Inputs, Source, find_input_files, names_a_table
from accelvision_common.io.hub import is_on_hub
from c3dpo.arguments import ANIMATIONS, EvaluateArgs, PredictOptions, SkeletonName
from c3dpo.data.formats.arrays import Arrays, read_arrays
from c3dpo.data.formats.files import read_table
from c3dpo.data.inputs import ALL_SUFFIXES, Input, list_inputs
from c3dpo.drawing import draw_shapes
from c3dpo.geometry.transforms import masked_mean, unproject
from c3dpo.keypoints.columns import repeated
from c3dpo.keypoints.reading import Reading
from c3dpo.keypoints.records import Floats, Keypoints
from c3dpo.keypoints.screening import screened
from c3dpo.lifting import Lifted, Lifting
from c3dpo.metrics import ShapeScorer
from c3dpo.model import StoredModel
from c3dpo.original.converter import C3DPOConverter
from c3dpo.outputs.writer import write_animations, write_arrays
from c3dpo.spec import ModelSpec

_BATCH_SIZE = 2048
_DRAWN = 8  # samples


class Poses(NamedTuple):
    """The samples of one input, and what is wrong with them."""

    keypoints: Keypoints
    findings: Findings


class PoseLifter(predictor.Predictor[Poses, Lifted]):
    """Gives 2D keypoints their depth, and finds the hidden ones. Get one from `c3dpo.load`.

    `network` maps points (S, N, 2) and a boolean mask (S, N) to (S, N, 3). `names` are the points in the order that
    it takes them, and empty if its data had none. `bones` are pairs of their indices.
    """

    converter = C3DPOConverter(StoredModel)
    options_type = PredictOptions
    spec: ModelSpec

    @classmethod
    def build(cls, model: StoredModel, options: PredictOptions) -> Self:
        return cls(model.lifter(), model.spec, options)

    def configure(self, options: PredictOptions) -> None:
        options.require_sensible()
        self.options, self.names, self.bones = options, self.spec.names, self.spec.bones
        self.output_patterns = tuple(f"{{}}.{name}" for name in options.written if name not in ANIMATIONS)

    def __call__(
        self,
        points: ArrayLike | Tensor,
        visible: ArrayLike | Tensor | None = None,
        *,
        class_mask: ArrayLike | Tensor | None = None,
        K: ArrayLike | Tensor | None = None,
        mirror: bool = False,
        skeleton: SkeletonName | None = None,
        fps: float | None = None,
    ) -> Floats:
        """Points (S, N, 2) as (S, N, 3): x and y as they were given, and depth in the same units.

        `visible` (S, N) holds flags or confidences, and a point that is NaN is hidden too. A perspective model needs
        `K`, (3, 3) or (S, 3, 3). The result is NaN for the points of other classes, and for samples with too few.
        Each argument is an array, a tensor, or a list of the samples'. `skeleton` names the order of the points, if
        it is not the model's. With `fps`, the samples are one individual's frames, which are repaired and smoothed.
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
        if fps is not None:
            keypoints = replace(keypoints, tracks=repeated("0", len(keypoints)))
        changed = self.with_options(mirror=mirror, skeleton=skeleton, fps=fps)
        (lifted,) = changed.predict([Poses(keypoints, reading.findings)])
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
        inputs = list_inputs(root, findings := Findings(), files=[source.content for source in found.sources])
        require(inputs, "\n  ".join([f"There are no keypoint files in {root}.", *findings.warnings]))
        for warning in findings.warnings:
            say(warning)
        # A series of frame files, or a folder of YOLO labels, is one input that is read from many files.
        others = sorted({source.content for source in found.sources} - {one.path for one in inputs})
        return replace(found, sources=[_source(one, others) for one in inputs])

    def read(self, source: Source) -> Poses:
        keypoints = source.content(reading := self._reading())
        if (most := self.options.max_samples) is not None:
            keypoints = keypoints.select(np.arange(min(most, len(keypoints))))
        return Poses(keypoints, reading.findings)

    def _reading(self) -> Reading:
        options = self.options
        threshold = self.spec.min_confidence if options.min_confidence is None else options.min_confidence
        return Reading(
            threshold, zeros=options.zeros, image_size=options.image_size, shared_points=self.spec.shares_points
        )

    def preprocess(self, item: Poses) -> Prepared[Lifting]:
        lifting = Lifting.of(item.keypoints, self.spec, self.options, replace(self._reading(), findings=item.findings))
        return Prepared([lifting.batch] if len(lifting.rows) else [], lifting)

    def images_at_once(self, pixels: int) -> int:
        """Each file fills batches of its own."""
        return 1

    def batch_size(self, inputs: Batch) -> int:
        return _BATCH_SIZE

    def forward(self, batch: Batch, reproject: bool = False) -> Tensor:
        """(B, N, 3), and NaN for the points of other classes. Under perspective, then the same in the camera's axes."""
        found: Tensor = self.fast_network(batch["points"], batch["visible"], batch.get("intrinsics"), reproject).mT
        perspective = self.spec.camera.is_perspective
        if self.options.mirror:
            found[:, 2:] = (2 * masked_mean(found[:, 2:], batch["class_mask"]) if perspective else 0) - found[:, 2:]
        if perspective:
            found = torch.cat([found, unproject(found, batch["intrinsics"])], dim=1)
        return torch.where(batch["class_mask"][:, None], found, torch.nan).mT

    def postprocess(self, outputs: Sequence[Tensor], prepared: Prepared[Lifting]) -> Lifted:
        return prepared.context.result(outputs[0][..., :3].cpu().numpy() if outputs else None)

    def render(self, item: Poses, result: Lifted) -> Image.Image:
        shapes = result.get("camera_points", result["points"])
        rows = np.flatnonzero(np.isfinite(shapes).any((1, 2)))
        drawn = rows[spread(len(rows), _DRAWN)] if len(rows) else [0]
        return draw_shapes(shapes[drawn], result["visible"][drawn], result["skeleton"].tolist())

    def write(self, item: Poses, result: Lifted, sink: Sink) -> None:
        write_arrays(result, sink, self.options)
        if "png" in self.options.written:
            sink.image("{}.png", self.render(item, result))
        if "filled" in result:
            write_animations(result, sink, self.options)
        path, errors = sink.path(f"{{}}.{self.options.written[0]}"), item.findings.errors
        for warning in item.findings.warnings:
            say(f"{path.name}: {warning}")
        require(not errors, "\n  ".join([f"{path} has NaN for the samples that could not be read:", *errors]))

    @classmethod
    def scorer(cls, model: StoredModel, args: EvaluateArgs, samples: Samples, device: torch.device) -> ShapeScorer:
        return ShapeScorer(cls.for_command(model, args, device))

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
                **{name: to_dict(getattr(spec, name)) for name in ("names", "joints", "bones", "classes", "normalize")},
            },
        )


def _source(one: Input, others: Sequence[Path]) -> Source:
    """An npz counts as a row of as many pixels as it has bytes, so that small ones are worked on side by side.

    The other formats are parsed in Python, and would only queue for the GIL.
    """
    size = None
    with suppress(OSError):  # which reading it will report
        size = (one.path.stat().st_size, 1) if one.path.suffix == ".npz" else None
    if one.path.is_dir():
        parts = others
    else:
        is_series = PurePosixPath(one.name).name != one.path.name
        parts = [
            path for path in others if path.parent == one.path.parent and (is_series or path.stem == one.path.stem)
        ]
    return Source(one.name, str(one.path), one.read, one.path, lambda: size, side_files=parts)


def _on_host(value: Any) -> Any:
    if isinstance(value, list | tuple) and value and isinstance(value[0], Tensor):
        return [_on_host(sample).numpy() for sample in value]
    return value.detach().cpu().float() if isinstance(value, Tensor) else value
