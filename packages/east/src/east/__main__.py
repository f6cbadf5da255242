"""The `east` command."""

from accelvision_common.cli.app import App, Command
from accelvision_common.cli.arguments import ExportArgs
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
).main

if __name__ == "__main__":
    main()
