"""The commands other than `train`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from accelvision_common.atomic import replacing, to_json, write_text
from accelvision_common.cli.arguments import ExportArgs
from accelvision_common.cli.check import check_data
from accelvision_common.console import say
from accelvision_common.data.images import ImageFile
from accelvision_common.data.loading import read_scored
from accelvision_common.devices.runtime import Runtime
from accelvision_common.engine.evaluation import measure
from accelvision_common.errors import require
from accelvision_common.fast.folding import fold_norms
from accelvision_common.fast.layers import to_device
from accelvision_common.inference.folders import predict_pictures
from accelvision_common.storage.model_file import is_ours
from accelvision_common.storage.originals import converts_to_ours
from refinenet.config import COARSEST_STRIDE, Config, ConvertArgs, EvaluateArgs, PredictArgs
from refinenet.data.classes import named
from refinenet.data.dataset import SegmentationDataset
from refinenet.data.labels import Labels
from refinenet.drawing import confusion_picture, label_image, overlay
from refinenet.metrics import SegmentationScorer
from refinenet.model.spec import StoredModel
from refinenet.original.checkpoints import read_any, write_original
from refinenet.predict import Predictor
from refinenet.segmentation import Segmenter


def check(config: Config) -> None:
    check_data(SegmentationDataset, config)


def evaluate(args: EvaluateArgs) -> dict[str, float]:
    require(not (args.output and args.output.is_file()), f"--output is a folder, but {args.output} is a file.")
    runtime = Runtime(args.device, "fp32", fast=args.fast)
    model = StoredModel.read(args.model)
    segmenter = Segmenter(to_device(model.network(), runtime.device, args.fast), model.spec, args)
    samples = read_scored(SegmentationDataset, args, model.spec, Config.task)
    labels = samples.labels
    scorer = SegmentationScorer(segmenter, labels)
    gathered, _ = measure(runtime, lambda batch: (scorer.evaluate(batch), {}), samples, stop=lambda: False)
    if (folder := args.output) is not None:
        runtime.on_main(lambda: _write_confusion(gathered["confusion"], labels, folder))
    return scorer.summarize(gathered)


def _write_confusion(confusion: torch.Tensor, labels: Labels, folder: Path) -> None:
    write_text(folder / "confusion.json", to_json({"classes": labels.names, "pixels": confusion.tolist()}) + "\n")
    with replacing(folder / "confusion.png") as scratch:
        confusion_picture(confusion, labels).save(scratch)
    say(f"Wrote the confusion matrix to {folder}")


def predict(args: PredictArgs) -> None:
    runtime = Runtime(args.device, "fp32", fast=args.fast)
    model = StoredModel.read(args.model)
    predictor, labels = Predictor(model, runtime.device, args.fast), model.spec.labels
    del model  # which holds the weights in their stored layout
    if args.fast:
        fold_norms(predictor.network)

    def segment(file: ImageFile, outputs: Sequence[Path]) -> None:
        photo = file.rgb()
        classes = predictor(photo, size=args.size, scales=args.scales, flip=args.flip, tile=args.tile)
        with replacing(outputs[0]) as scratch:
            label_image(classes, labels).save(scratch)
        with replacing(outputs[1]) as scratch:
            overlay(photo, classes, labels).save(scratch, quality=90)

    predict_pictures(runtime, args.input, args.output, ["{}.png", "{}.overlay.jpg"], segment, columns=args.columns)


def convert(args: ConvertArgs) -> None:
    to_ours = converts_to_ours(args.input, args.output)
    model = read_any(args.input, args.origin)
    if not to_ours:
        write_original(model, args.output, args.module_prefix)
        return
    if args.origin is None and model.spec.decoder.arch == "full" and not is_ours(args.input):
        say(
            "Assumed --origin upstream, which pools at stride 4. If the Ascend port trained this file, convert it "
            "again with --origin ascend: the file does not show which, and the wrong one gives wrong predictions."
        )
    spec = replace(model.spec, labels=named(model.spec.labels, args.classes))
    StoredModel(spec, model.weights, model.source).write(args.output)
    say(f"Wrote {args.output}")


def export(args: ExportArgs) -> None:
    from accelvision_common.inference.onnx_export import export_onnx  # the other commands need no ONNX

    model = StoredModel.read(args.model)
    spec, random = model.spec, torch.Generator().manual_seed(0)
    shapes = [(2, 3, 4 * COARSEST_STRIDE, 5 * COARSEST_STRIDE), (1, 3, 105, 75)]
    export_onnx(
        model.network(),
        args.output,
        examples=[{"picture": torch.randn(shape, generator=random)} for shape in shapes],
        free_axes={"picture": {0: "batch", 2: "height", 3: "width"}},
        outputs=["logits"],
        metadata={
            "task": Config.task,
            "picture": "float32 NCHW, RGB, (value / 255 - mean) / std",
            "mean": spec.mean,
            "std": spec.std,
            "shorter_side": spec.size or None,
            "logits": "float32 NCHW at stride 4; resize bilinearly without aligning corners, then take the argmax",
            "classes": spec.labels.names,
        },
    )
