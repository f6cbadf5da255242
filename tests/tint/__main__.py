from accelvision_common.cli.app import App, Command
from accelvision_common.cli.arguments import EvaluateArgs, ExportArgs, PredictArgs
from accelvision_common.tracking.panels import Panels
from tests.tint.config import PRESETS

main = App(
    name="tint",
    description="Tells warm pictures from cold ones.",
    presets=PRESETS,
    commands={
        "train": Command("tests.tint.commands:train"),
        "check": Command("tests.tint.commands:check"),
        "evaluate": Command("tests.tint.commands:evaluate", EvaluateArgs),
        "predict": Command("tests.tint.commands:predict", PredictArgs),
        "export": Command("tests.tint.commands:export", ExportArgs),
    },
    panels=Panels(scores=["accuracy"], losses=["cross_entropy"], optimizers=["network"], media=["samples/inputs"]),
).main

if __name__ == "__main__":
    main()
