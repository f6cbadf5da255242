"""Checks the settings of the coefficient method, which are in the groups that both methods share."""

from accelvision_common.errors import require
from face3d.config import Config


def validate(config: Config) -> None:
    require(config.camera.size >= 16 * config.network.shrink, "--network.shrink must leave at least 16 pixels.")
