"""The `face3d` command."""

from accelvision_common.cli.app import App, Command
from accelvision_common.cli.arguments import ExportArgs
from accelvision_common.tracking.panels import Panels
from face3d.config import PRESETS, ConvertArgs, EvaluateArgs, LabelArgs, PredictArgs
from face3d.original.flags import PREDICT_FLAGS, TRAIN_FLAGS

main = App(
    name="face3d",
    description="A 3D face from one photo.",
    presets=PRESETS,
    commands={
        "train": Command("face3d.train:train", original_flags=TRAIN_FLAGS),
        "check": Command("face3d.commands:check", original_flags=TRAIN_FLAGS),
        "evaluate": Command("face3d.commands:evaluate", EvaluateArgs),
        "predict": Command("face3d.commands:predict", PredictArgs, PREDICT_FLAGS),
        "convert": Command("face3d.commands:convert", ConvertArgs),
        "export": Command("face3d.commands:export", ExportArgs),
        "label": Command(
            "face3d.labelling:label", LabelArgs, description="Give photos model-labelled landmarks, to train on."
        ),
    },
    panels=Panels(
        scores=("landmark_error", "nme", "photo_error"),
        losses=("color", "lm", "reg", "gamma", "reflc"),
        optimizers=("network",),
        media=("samples/faces", "objects/faces"),
    ),
).main

if __name__ == "__main__":
    main()
