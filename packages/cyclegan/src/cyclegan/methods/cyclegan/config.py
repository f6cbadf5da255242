"""What CycleGAN requires of a run's settings."""

from accelvision_common.errors import require
from cyclegan.config import Config


def validate(config: Config) -> None:
    require(
        config.only is None,
        "CycleGAN's cycle loss needs both directions. With --only, use --preset best or --paired.",
    )
