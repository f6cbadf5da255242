"""`accelerate launch -m face3d.train`, and the same from Python."""

import sys
from typing import Any

from face3d.config import Config


def train(config: Config) -> dict[str, Any]:
    """Train, or resume, the run that `config` names. Returns what its results.json holds."""
    # Imported here because they bring torch, which `--help` must not wait for.
    from accelvision_common.engine import session
    from face3d.data.demo import write_demo_data
    from face3d.data.splits import read_data
    from face3d.task import Face3D

    return session.train(config, read_data, Face3D, write_demo_data)


if __name__ == "__main__":
    from face3d.__main__ import main

    main(["train", *sys.argv[1:]])
