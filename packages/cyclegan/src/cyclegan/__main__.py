"""The `cyclegan` command."""

from accelvision_common.cli.app import App, Command
from accelvision_common.tracking.panels import Panels
from cyclegan.config import PRESETS, ConvertArgs, EvaluateArgs, ExportArgs, PredictArgs
from cyclegan.original.flags import PREDICT_FLAGS, TRAIN_FLAGS

main = App(
    name="cyclegan",
    description="Translation between two kinds of picture, learnt without pairs.",
    presets=PRESETS,
    commands={
        "train": Command("cyclegan.train:train", original_flags=TRAIN_FLAGS),
        "check": Command("cyclegan.commands:check", original_flags=TRAIN_FLAGS),
        "evaluate": Command("cyclegan.commands:evaluate", EvaluateArgs),
        "predict": Command("cyclegan.commands:predict", PredictArgs, PREDICT_FLAGS),
        "convert": Command("cyclegan.commands:convert", ConvertArgs),
        "export": Command("cyclegan.commands:export", ExportArgs),
    },
    panels=Panels(
        scores=("kid", "fid", "cycle_l1"),
        losses=("G_A", "G_B", "D_A", "D_B", "cycle_A", "cycle_B"),
        optimizers=("generators", "discriminators"),
        media=("samples/AtoB", "samples/BtoA"),
    ),
).main

if __name__ == "__main__":
    main()
