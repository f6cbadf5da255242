"""The `c3dpo` command."""

from accelvision_common.cli.app import App, Command
from accelvision_common.cli.arguments import ExportArgs
from accelvision_common.tracking.panels import Panels
from c3dpo.config import PRESETS, ConvertArgs, EvaluateArgs, PredictArgs
from c3dpo.original.flags import TRAIN_FLAGS

main = App(
    name="c3dpo",
    description="3D shape from the 2D keypoints of single views, learnt without 3D labels.",
    presets=PRESETS,
    commands={
        "train": Command("c3dpo.train:train", original_flags=TRAIN_FLAGS),
        "check": Command("c3dpo.commands:check", original_flags=TRAIN_FLAGS),
        "evaluate": Command("c3dpo.commands:evaluate", EvaluateArgs),
        "predict": Command("c3dpo.commands:predict", PredictArgs),
        "convert": Command("c3dpo.commands:convert", ConvertArgs),
        "export": Command("c3dpo.commands:export", ExportArgs),
    },
    panels=Panels(
        scores=("hidden_error", "reprojection_error"),
        losses=("reprojection", "canonicalization"),
        optimizers=("networks",),
        media=("samples/shapes", "objects/shapes"),
    ),
).main

if __name__ == "__main__":
    main()
