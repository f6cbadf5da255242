"""What the kernel head requires of the settings."""

from accelvision_common.errors import require
from east.config import Config, require_side


def validate(config: Config) -> None:
    augment = config.augment
    require_side("--augment.crop-height", augment.crop_height)
    require(augment.crop or not augment.crop_height, "--augment.crop-height needs --augment.crop, the width.")
