"""The `refinenet` command."""

from accelvision_common.cli.app import App, Command
from accelvision_common.cli.arguments import ExportArgs
from accelvision_common.tracking.panels import Panels
from refinenet.config import PRESETS, ConvertArgs, EvaluateArgs, PredictArgs
from refinenet.original.flags import TRAIN_FLAGS

main = App(
    name="refinenet",
    description="Semantic segmentation: a class for every pixel.",
    presets=PRESETS,
    commands={
        "train": Command("refinenet.train:train", original_flags=TRAIN_FLAGS),
        "check": Command("refinenet.commands:check", original_flags=TRAIN_FLAGS),
        "evaluate": Command("refinenet.commands:evaluate", EvaluateArgs),
        "predict": Command("refinenet.commands:predict", PredictArgs),
        "convert": Command("refinenet.commands:convert", ConvertArgs),
        "export": Command("refinenet.commands:export", ExportArgs),
    },
    panels=Panels(
        scores=("mean_iou", "pixel_accuracy", "mean_accuracy"),
        losses=("cross_entropy",),
        optimizers=("encoder", "decoder"),
        media=("masks/segmentation", "samples/segmentation", "samples/confusion"),
        tables=("iou",),
    ),
).main

if __name__ == "__main__":
    main()
