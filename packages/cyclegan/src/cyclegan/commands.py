"""The commands other than `train`."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image

from accelvision_common.atomic import replacing
from accelvision_common.cli.check import check_data
from accelvision_common.console import say
from accelvision_common.data.images import ImageFile
from accelvision_common.data.loading import read_scored
from accelvision_common.devices.runtime import Runtime
from accelvision_common.engine.evaluation import score
from accelvision_common.errors import require
from accelvision_common.fast.layers import to_device
from accelvision_common.inference.folders import predict_pictures
from accelvision_common.storage.originals import converts_to_ours
from cyclegan.config import Config, ConvertArgs, EvaluateArgs, ExportArgs, PredictArgs
from cyclegan.data.dataset import TranslationDataset
from cyclegan.metrics import FeatureNetwork, TranslationScorer
from cyclegan.model.spec import GENERATORS, StoredModel
from cyclegan.original.checkpoints import read_any, write_original
from cyclegan.predict import Predictor
from cyclegan.translation import Translator


def check(config: Config) -> None:
    check_data(TranslationDataset, config)


def evaluate(args: EvaluateArgs) -> dict[str, float]:
    require(args.size is None or args.size >= 16, "--size must be at least 16.")
    runtime = Runtime(args.device, "fp32", fast=args.fast)
    model = StoredModel.read(args.model)
    samples = read_scored(TranslationDataset, args, model.spec, Config.task)
    translators = {
        str(direction): Translator(to_device(model.network(name), runtime.device, args.fast), model.spec)
        for direction, name in GENERATORS.items()
        if name in model.networks
    }
    name, size = args.features or model.spec.score_features, args.size or model.spec.score_size
    remedy = "Give a local copy with --feature-weights FILE, or score without it with --features builtin."
    features = FeatureNetwork(name, size, args.feature_weights, remedy).to(runtime.device)
    say(f"KID and FID on the features of {name}, at {size} px")
    return score(runtime, TranslationScorer(translators, features), samples)


def predict(args: PredictArgs) -> None:
    require(args.aspect_ratio > 0, "--aspect-ratio must be above 0.")
    require(args.limit is None or args.limit >= 1, "--limit must be at least 1.")
    runtime = Runtime(args.device, "fp32", fast=args.fast)
    predictor = Predictor(StoredModel.read(args.model), args.direction, runtime.device, args.fast)

    def translate(file: ImageFile, outputs: Sequence[Path]) -> None:
        image = predictor(file.open(), size=args.size, tile=args.tile)
        stretched = (max(round(image.width * args.aspect_ratio), 1), image.height)
        with replacing(outputs[0]) as scratch:
            image.resize(stretched, Image.Resampling.BICUBIC).save(scratch, compress_level=1)

    predict_pictures(runtime, args.input, args.output, ["{}.png"], translate, args.limit, args.columns)


def convert(args: ConvertArgs) -> None:
    if converts_to_ours(args.input, args.output):
        model = read_any(args.input, args.network)
        model.write(args.output)
        say(f"Wrote {', '.join(model.networks)} to {args.output}")
    else:
        write_original(read_any(args.input), args.output, args.network, args.module_prefix)


def export(args: ExportArgs) -> None:
    from accelvision_common.inference.onnx_export import export_onnx  # the other commands need no ONNX

    model = StoredModel.read(args.model)
    direction = args.direction or model.spec.default_direction
    channels, stride = model.spec.channels(GENERATORS[direction])[0], model.spec.generator.stride
    side, random = max(2 * stride, 32), torch.Generator().manual_seed(0)
    shapes = [(2, channels, side, side + stride), (1, channels, side + 2 * stride, side)]
    export_onnx(
        model.network(GENERATORS[direction]),
        args.output,
        examples=[{"picture": 2 * torch.rand(shape, generator=random) - 1} for shape in shapes],
        free_axes={"picture": {0: "batch", 2: "height", 3: "width"}},
        outputs=["translation"],
        metadata={
            "task": Config.task,
            "direction": direction,
            "picture": "float32 NCHW, RGB or grey, value / 127.5 - 1",
            "side_multiple": stride,
            "translation": "float32 NCHW in [-1, 1]; round((value + 1) * 127.5) gives 8 bits",
        },
    )
