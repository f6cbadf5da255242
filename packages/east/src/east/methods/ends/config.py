"""What the AdvancedEAST head requires of the settings."""

from accelvision_common.errors import require
from east.config import Config


def validate(config: Config) -> None:
    require(config.resize.mode != "pyramid", "--resize.mode pyramid needs --network.head kernel.")
    require(config.decode.shape != "polygon", "--decode.shape polygon needs --network.head kernel.")
    require(
        config.labels.end_length > config.labels.shrink,
        "--labels.end-length must exceed --labels.shrink, or no cell of a core lies at an end.",
    )
