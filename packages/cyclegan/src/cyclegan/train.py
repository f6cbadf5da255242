"""`accelerate launch -m cyclegan.train`, and the same from Python."""

import sys
from typing import Any

from cyclegan.config import Config
from cyclegan.definition import TASK


def train(config: Config) -> dict[str, Any]:
    """Train, or resume, the run that `config` names. Returns what its results.json holds."""
    return TASK.train(config)


if __name__ == "__main__":
    TASK.main(["train", *sys.argv[1:]])
