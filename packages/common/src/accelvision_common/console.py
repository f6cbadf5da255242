"""Messages for people. They go to stderr, so that stdout holds only results that a program may read."""

import os
import sys
from collections.abc import Mapping

from tqdm import tqdm


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def say(message: str) -> None:
    """Print once per job, above any progress bar."""
    if is_main_process():
        tqdm.write(message, file=sys.stderr)


def table(rows: Mapping[str, object]) -> str:
    width = max(map(len, rows), default=0)
    return "\n".join(f"  {name:<{width}}  {number(value)}" for name, value in rows.items())


def number(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    if seconds < 48 * 3600:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 86400:.1f} days"
