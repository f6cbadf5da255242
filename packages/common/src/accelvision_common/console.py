"""Messages for people. They go to stderr, so that stdout holds only results that a program may read."""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def say(message: str) -> None:
    """Print once per job, above any progress bar."""
    if not is_main_process():
        return
    ensure_stderr()
    try:
        tqdm.write(message, file=sys.stderr)
        sys.stderr.flush()
    except OSError:
        # A closed pipe, a lost terminal or a full log must stop no work, nor fail the flush at exit.
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())


def ensure_stderr() -> None:
    """Python has none after `2>&-`."""
    if sys.stderr is None or sys.stderr.closed:
        sys.stderr = Path(os.devnull).open("w", errors="backslashreplace")  # noqa: SIM115


def table(rows: Mapping[str, object]) -> str:
    width = max(map(len, rows), default=0)
    return "\n".join(f"  {name:<{width}}  {number(value)}" for name, value in rows.items())


def score_table(scores: Mapping[str, float]) -> str:
    """Scores named GROUP/NAME, such as iou/sky, come last, with a column for each group and a row for each name."""
    grouped = [key.split("/", 1) for key in scores if "/" in key]
    groups, names = (dict.fromkeys(parts[index] for parts in grouped) for index in range(2))

    def cells(values: Iterable[object]) -> str:
        return "  ".join(f"{number(value):<{max(len(group), 9)}}" for group, value in zip(groups, values, strict=True))

    rows = {name: cells(scores.get(f"{group}/{name}", "") for group in groups).rstrip() for name in names}
    plain = table({key: value for key, value in scores.items() if "/" not in key})
    return f"{plain}\n{table({'': cells(groups).rstrip(), **rows})}" if grouped else plain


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
