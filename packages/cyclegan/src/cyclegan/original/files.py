"""How the originals name their checkpoint files."""

from glob import escape
from pathlib import Path


def find_generator(folder: Path, tag: str = "latest") -> Path | None:
    """The first generator that was saved in `folder` under `tag`, such as an epoch.

    The published generators are `latest_net_G.pth`, and the Ascend port adds its device, as in `latest_pu0`.
    """
    patterns = (f"{escape(tag)}{device}_net_{name}.pth" for name in ("G_A", "G", "G_B") for device in ("", "_pu*"))
    return next((file for pattern in patterns for file in sorted(folder.glob(pattern))), None)
