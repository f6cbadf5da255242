"""The commands other than `train`."""

from collections.abc import Sequence
from pathlib import Path

import torch

from accelvision_common.cli.arguments import ExportArgs
from accelvision_common.cli.check import check_data
from accelvision_common.console import say
from accelvision_common.data.images import ImageFile
from accelvision_common.data.loading import read_scored
from accelvision_common.devices.runtime import Runtime
from accelvision_common.engine.evaluation import score
from accelvision_common.errors import require
from accelvision_common.fast.folding import fold_norms
from accelvision_common.fast.layers import to_device
from accelvision_common.inference.folders import predict_pictures
from accelvision_common.settings import to_dict
from accelvision_common.storage.model_file import is_ours
from accelvision_common.storage.originals import converts_to_ours
from east.config import CELL, GRID, Config, ConvertArgs, EvaluateArgs, PredictArgs
from east.data.dataset import TextDataset
from east.detection import Detector
from east.metrics import DetectionScorer
from east.model.spec import StoredModel
from east.original.checkpoints import read_any, write_original
from east.resize import PADDING
from east.results import PATTERNS, write_results, write_submission


def check(config: Config) -> None:
    check_data(TextDataset, config)


def evaluate(args: EvaluateArgs) -> dict[str, float]:
    runtime = Runtime(args.device, "fp32", fast=args.fast)
    scorer = DetectionScorer(_detector(args, runtime))
    samples = read_scored(TextDataset, args, None, Config.task)
    say("precision, recall and f follow the ICDAR 2015 protocol; original_* are AdvancedEAST's own measure.")
    return score(runtime, scorer, samples)


def predict(args: PredictArgs) -> None:
    runtime = Runtime(args.device, "fp32", fast=args.fast)
    detector = _detector(args, runtime)
    if args.fast:
        fold_norms(detector.network)

    def detect(file: ImageFile, outputs: Sequence[Path]) -> None:
        picture = file.rgb()
        write_results(picture, detector(picture), outputs, args.crops)

    written = predict_pictures(runtime, args.input, args.output, PATTERNS, detect, columns=args.columns)
    if args.zip:
        archive = args.output / "submission.zip"
        runtime.on_main(lambda: write_submission(archive, [paths[0] for paths in written]))
        say(f"Wrote {archive}")


def _detector(args: EvaluateArgs | PredictArgs, runtime: Runtime) -> Detector:
    require(args.tile >= 4 * GRID, f"--tile must be at least {4 * GRID}, not {args.tile}.")
    model = read_any(Path(args.model).expanduser()) if args.model.endswith(".pth") else StoredModel.read(args.model)
    return Detector(to_device(model.network(), runtime.device, args.fast), model.spec.overridden(args), args.tile)


def convert(args: ConvertArgs) -> None:
    require(args.size is None or not is_ours(args.input), "--size is for .pth files: a model of ours records its own.")
    to_ours, model = converts_to_ours(args.input, args.output), read_any(args.input, args.size)
    if to_ours:
        model.write(args.output)
        say(f"Wrote {args.output}, for pictures {model.spec.resize}")
    else:
        write_original(model, args.output, args.module_prefix)


def export(args: ExportArgs) -> None:
    from accelvision_common.inference.onnx_export import export_onnx  # the other commands need no ONNX

    model, random = StoredModel.read(args.model), torch.Generator().manual_seed(0)
    shapes = [(2, 3, 2 * GRID, 3 * GRID), (1, 3, 4 * GRID, 2 * GRID)]
    export_onnx(
        model.network(),
        args.output,
        examples=[{"picture": torch.rand(shape, generator=random)} for shape in shapes],
        free_axes={"picture": {0: "batch", 2: "height", 3: "width"}},
        outputs=["maps"],
        metadata={
            "task": Config.task,
            "picture": "float32 NCHW, RGB, value / 255; resized by `resize`, then padded to the right and below",
            "side_multiple": GRID,
            "padding": PADDING,
            "maps": f"float32 (N, 7, H/{CELL}, W/{CELL}): logits of inside, side and end (0 head, 1 tail), then "
            "x and y from the cell's centre to that end's two corners, in input pixels",
            **to_dict(model.spec),
        },
    )
