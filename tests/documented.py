"""The manual's examples, for tests to run."""

import re
import shlex
from importlib import import_module

from tests.support import ROOT


def blocks(page, language):
    """The examples of docs/`page` that are marked with this language."""
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)
    return [block for mark, block in found if mark == language]


def python_block(page, marker):
    """The one Python example that contains `marker`."""
    [block] = [block for block in blocks(page, "python") if marker in block]
    return block


def commands(block):
    """The words of each, with the launcher left out."""
    block = re.sub(r"accelerate launch .*-m (\w+)\.train", r"\1 train", block).replace("\\\n", "")
    return [shlex.split(line, comments=True) for line in block.replace(" && ", "\n").splitlines()]


def run_example(page, marker, train_flags=()):
    """Run the first shell example that contains `marker`, in this process. `train_flags` make its training short."""
    for program, *arguments in commands(next(block for block in blocks(page, "sh") if marker in block)):
        extra = map(str, train_flags) if arguments[0] == "train" else ()
        if program != "pip":
            import_module(f"{program}.__main__").main([*arguments, *extra])


def walk_through(task, train_flags):
    run_example(f"{task}.md", f"{task} check", train_flags)
