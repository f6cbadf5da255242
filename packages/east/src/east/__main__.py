"""The `east` command."""

from accelvision_common.cli.app import App, Command
from accelvision_common.cli.arguments import ExportArgs
from accelvision_common.tracking.panels import Panels
from east.config import PRESETS, ConvertArgs, EvaluateArgs, PredictArgs
from east.original.flags import EVALUATE_FLAGS, PREDICT_FLAGS, TRAIN_FLAGS

main = App(
    name="east",
    description="Finds words or lines of text in pictures, as quadrilaterals.",
    presets=PRESETS,
    commands={
        "train": Command("east.train:train", original_flags=TRAIN_FLAGS),
        "check": Command("east.commands:check", original_flags=TRAIN_FLAGS),
        "evaluate": Command("east.commands:evaluate", EvaluateArgs, EVALUATE_FLAGS),
        "predict": Command("east.commands:predict", PredictArgs, PREDICT_FLAGS),
        "convert": Command("east.commands:convert", ConvertArgs),
        "export": Command("east.commands:export", ExportArgs),
    },
    panels=Panels(
        scores=("f", "precision", "recall", "original_f"),
        losses=("inside", "offsets"),
        optimizers=("network",),
        media=("samples/detections",),
    ),
).main

if __name__ == "__main__":
    main()
