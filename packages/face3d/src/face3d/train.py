"""`accelerate launch -m face3d.train`, and the same from Python."""

import sys
from functools import partial
from typing import Any

from face3d.config import Config


def train(config: Config) -> dict[str, Any]:
    """Train, or resume, the run that `config` names. Returns what its results.json holds."""
    # Imported here because they bring torch, which `--help` must not wait for.
    from accelvision_common.data.loading import read_data, write_demo
    from accelvision_common.engine import session
    from face3d.data.dataset import FaceDataset
    from face3d.task import Face3D

    return session.train(config, partial(read_data, FaceDataset), Face3D, partial(write_demo, FaceDataset, config))


if __name__ == "__main__":
    from face3d.__main__ import main

    main(["train", *sys.argv[1:]])
