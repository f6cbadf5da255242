"""The tasks that the contract tests run on, each with the tiny data and network of its own tests."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pytest

from accelvision_common.training import session

TASKS = ("cyclegan", "refinenet", "east", "c3dpo", "face3d")

SIXTH = "tint"
STEPS = 6
_SHARED = (
    *("--steps", STEPS, "--batch-size", 4, "--log-every", 1, "--eval-every", 3, "--save-every", 2),
    *("--device", "cpu", "--threads", 1, "--wandb.mode", "disabled"),
)


def only_on(*names):
    """Run a test that takes `subject` on these tasks alone, because the others would run the same code."""
    return pytest.mark.parametrize("subject", names, indirect=True)


def fast_only_on(*names):
    """Run a test that takes `subject` on these tasks in the fast set, and on the others in the slow set."""
    tasks = [pytest.param(name, marks=() if name in names else pytest.mark.slow) for name in (*TASKS, SIXTH)]
    return pytest.mark.parametrize("subject", tasks, indirect=True)


@dataclass(frozen=True)
class Subject:
    name: str
    flags: list[str]
    exact: list[str]
    """Flags that freeze BatchNorm and turn model randomness off."""
    inputs: Path
    """What `predict` takes."""

    @classmethod
    def create(cls, name, folder):
        support = import_module(f"tests.{name}.support")
        flags = list(map(str, support.tiny_run(folder)))
        preset = [] if "--preset" in flags else ["--preset", "paper"]  # best would derive settings from the time
        return cls(name, [*preset, *flags], support.EXACT, support.tiny_inputs(folder))

    @property
    def data(self):
        return self.flags[self.flags.index("--data") + 1]

    @property
    def definition(self):
        return import_module(f"{self.name}.definition").TASK

    def main(self, arguments):
        self.definition.main([str(argument) for argument in arguments])

    def command(self, output, *arguments):
        return ["train", *self.flags, *_SHARED, "--output", output, *arguments]

    def train(self, output, *arguments):
        self.main(self.command(output, *arguments))
        return Path(output)

    def build(self, *arguments):
        """The task and its data, as the engine would get them."""
        built = []

        def capture(config, read_data, build_task, write_demo_data, **_):
            data = read_data(config)
            built.extend([build_task(config, data), data])

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(session, "train", capture)
            self.train("unused", *arguments)
        return built
