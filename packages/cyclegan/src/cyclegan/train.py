"""`accelerate launch -m cyclegan.train`, and the same from Python."""

import sys
from functools import partial
from typing import Any

from cyclegan.config import Config


def train(config: Config) -> dict[str, Any]:
    """Train, or resume, the run that `config` names. Returns what its results.json holds."""
    # Imported here because they bring torch, which `--help` must not wait for.
    from accelvision_common.data.loading import read_data, write_demo
    from accelvision_common.engine import session
    from cyclegan.data.dataset import TranslationDataset
    from cyclegan.task import CycleGAN

    return session.train(
        config, partial(read_data, TranslationDataset), CycleGAN, partial(write_demo, TranslationDataset, config)
    )


if __name__ == "__main__":
    from cyclegan.__main__ import main

    main(["train", *sys.argv[1:]])
