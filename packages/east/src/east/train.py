"""`accelerate launch -m east.train`, and the same from Python."""

import sys
from functools import partial
from typing import Any

from east.config import Config


def train(config: Config) -> dict[str, Any]:
    """Train, or resume, the run that `config` names. Returns what its results.json holds."""
    # Imported here because they bring torch, which `--help` must not wait for.
    from accelvision_common.data.loading import read_data, write_demo
    from accelvision_common.engine import session
    from east.data.dataset import TextDataset
    from east.task import East

    return session.train(config, partial(read_data, TextDataset), East, partial(write_demo, TextDataset, config))


if __name__ == "__main__":
    from east.__main__ import main

    main(["train", *sys.argv[1:]])
