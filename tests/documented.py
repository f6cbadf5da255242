"""The manual's examples, for tests to run."""

import re
import shlex
from importlib import import_module

from tests.support import ROOT


def python_block(page, marker):
    """The one Python example of docs/`page` that contains `marker`."""
    [block] = [
        block
        for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
        if marker in block
    ]
    return block


def walk_through(task, train_flags):
    """Run the first shell example of a task's page, in this process. `train_flags` make its training short."""
    block = re.search(r"```sh\n(.*?)```", (ROOT / "docs" / f"{task}.md").read_text(), re.DOTALL)[1]
    for line in block.replace(f"accelerate launch -m {task}.train", f"{task} train").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == task
        extra = map(str, train_flags) if arguments[0] == "train" else ()
        import_module(f"{task}.__main__").main([*arguments, *extra])
