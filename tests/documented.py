"""The manual's examples, for tests to run."""

import re

from tests.support import ROOT


def python_block(page, marker):
    """The one Python example of docs/`page` that contains `marker`."""
    [block] = [
        block
        for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
        if marker in block
    ]
    return block
