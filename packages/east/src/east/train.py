"""`accelerate launch -m east.train`, and the same from Python."""

import sys
from typing import Any

from east.config import Config


def train(config: Config) -> dict[str, Any]:
    """Train, or resume, the run that `config` names. Returns what its results.json holds."""
    # Imported here because they bring torch, which `--help` must not wait for.
    from accelvision_common.engine import session
    from east.data.demo import write_demo_data
    from east.data.splits import read_data
    from east.task import East

    return session.train(config, read_data, East, write_demo_data)


if __name__ == "__main__":
    from east.__main__ import main

    main(["train", *sys.argv[1:]])
