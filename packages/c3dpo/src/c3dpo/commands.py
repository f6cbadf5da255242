"""The commands other than `train`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from accelvision_common.atomic import replacing
from accelvision_common.cli.arguments import ExportArgs
from accelvision_common.cli.check import check_data
from accelvision_common.console import say
from accelvision_common.data.loading import read_scored
from accelvision_common.data.samples import spread
from accelvision_common.data.tables import is_table
from accelvision_common.devices.runtime import Runtime
from accelvision_common.engine.evaluation import score
from accelvision_common.errors import UserError, require
from accelvision_common.fast.layers import to_device
from accelvision_common.inference.folders import predict_files
from accelvision_common.paths import HUB_PREFIX
from accelvision_common.settings import to_dict
from accelvision_common.storage.originals import converts_to_ours
from c3dpo.config import Config, ConvertArgs, EvaluateArgs, PredictArgs, require_readable
from c3dpo.data.dataset import KeypointDataset
from c3dpo.data.keypoints import Reading
from c3dpo.data.sources import SUFFIXES, Split, find_splits, read_file
from c3dpo.drawing import draw_shapes
from c3dpo.metrics import ShapeScorer
from c3dpo.model.spec import StoredModel
from c3dpo.original.checkpoints import read_any, write_original
from c3dpo.predict import Predictor

_DRAWN = 8  # samples
_OUTPUTS = ("{}.npz", "{}.png")


def check(config: Config) -> None:
    check_data(KeypointDataset, config)


def evaluate(args: EvaluateArgs) -> dict[str, float]:
    require_readable(args.min_confidence, args.intrinsics)
    runtime = Runtime(args.device, "fp32", fast=args.fast)
    model = StoredModel.read(args.model)
    scorer = ShapeScorer(to_device(model.lifter(), runtime.device, args.fast))
    return score(runtime, scorer, read_scored(KeypointDataset, args, model.spec, Config.task))


def predict(args: PredictArgs) -> None:
    require_readable(args.min_confidence, args.intrinsics)
    runtime = Runtime(args.device, "fp32", fast=args.fast)
    model = StoredModel.read(args.model)
    predictor = Predictor(model, runtime.device, args.fast)
    threshold = model.spec.min_confidence if args.min_confidence is None else args.min_confidence

    def lift(read: Split, outputs: Sequence[Path]) -> None:
        reading = Reading(threshold)
        arrays = predictor.lift(read(reading), reading, args.intrinsics, args.mirror)
        with replacing(outputs[0]) as scratch:
            np.savez(scratch, **arrays)
        shapes = arrays.get("camera_points", arrays["points"])
        rows = np.flatnonzero(np.isfinite(shapes).any((1, 2)))
        drawn = rows[spread(len(rows), _DRAWN)] if len(rows) else [0]
        with replacing(outputs[1]) as scratch:
            draw_shapes(shapes[drawn], arrays["visible"][drawn], arrays["skeleton"].tolist()).save(scratch)
        for warning in reading.findings.warnings:
            say(f"{outputs[0].name}: {warning}")
        if errors := reading.findings.errors:
            raise UserError("\n  ".join([f"{outputs[0]} has NaN for the samples that could not be read:", *errors]))

    def lift_file(path: Path, outputs: Sequence[Path]) -> None:
        lift(partial(read_file, path), outputs)

    source = str(args.input)
    if (args.input.exists() or source.startswith(HUB_PREFIX)) and is_table(source):
        runtime.on_main(partial(_predict_table, args, lift))
    else:
        predict_files(runtime, args.input, args.output, _OUTPUTS, lift_file, SUFFIXES, "keypoint files")


def _predict_table(args: PredictArgs, lift: Callable[[Split, Sequence[Path]], None]) -> None:
    splits = find_splits(str(args.input), args.columns)
    for split, read in splits.items():
        name = args.input.stem + (f"-{split}" if len(splits) > 1 else "")
        lift(read, [args.output / pattern.format(name) for pattern in _OUTPUTS])
    say(f"Wrote the results for {args.input} to {args.output}")


def convert(args: ConvertArgs) -> None:
    require(args.radius is None or args.radius > 0, "--radius must be above 0.")
    to_ours, model = converts_to_ours(args.input, args.output), read_any(args.input, args.settings)
    if args.radius is not None:
        normalize = replace(model.spec.normalize, scale="sample", radius=args.radius)
        model = StoredModel(replace(model.spec, normalize=normalize), model.weights, model.source)
    if to_ours:
        model.write(args.output)
        say(f"Wrote a model of {model.spec.points} points to {args.output}")
    else:
        write_original(model, args.output)


def export(args: ExportArgs) -> None:
    from accelvision_common.inference.onnx_export import export_onnx  # the other commands need no ONNX

    model = StoredModel.read(args.model)
    spec, random = model.spec, torch.Generator().manual_seed(0)

    def example(count: int) -> dict[str, torch.Tensor]:
        visible = torch.rand(count, spec.points, generator=random) > 0.2
        visible[:, :2] = True
        points = torch.randn(count, spec.points, 2, generator=random) / spec.normalize.rescale
        camera = {"intrinsics": torch.tensor([[9.0, 8.0, 0.2, 0.1]]).repeat(count, 1)}
        return {"points": points, "visible": visible} | (camera if spec.camera.is_perspective else {})

    examples = [example(3), example(1), example(8)]
    export_onnx(
        model.lifter(),
        args.output,
        examples,
        free_axes={name: {0: "batch"} for name in examples[0]},
        outputs=["points_3d"],
        metadata={
            "task": Config.task,
            "points": "float32 (batch, N, 2), x right and y down, in the data's own units: the graph normalises them",
            "visible": "bool (batch, N)",
            **({"intrinsics": "float32 (batch, 4): fx, fy, cx, cy"} if spec.camera.is_perspective else {}),
            "points_3d": "float32 (batch, N, 3): x, y and depth. Only the points of a sample's own class mean anything",
            **{name: to_dict(getattr(spec, name)) for name in ("names", "bones", "classes", "normalize")},
        },
    )
