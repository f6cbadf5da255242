"""`accelerate launch -m c3dpo.train`, and the same from Python."""

import sys
from functools import partial
from typing import Any

from c3dpo.config import Config


def train(config: Config) -> dict[str, Any]:
    """Train, or resume, the run that `config` names. Returns what its results.json holds."""
    # Imported here because they bring torch, which `--help` must not wait for.
    from accelvision_common.data.loading import read_data, write_demo
    from accelvision_common.engine import session
    from c3dpo.data.dataset import KeypointDataset
    from c3dpo.task import C3DPO

    return session.train(
        config, partial(read_data, KeypointDataset), C3DPO, partial(write_demo, KeypointDataset, config)
    )


if __name__ == "__main__":
    from c3dpo.__main__ import main

    main(["train", *sys.argv[1:]])
