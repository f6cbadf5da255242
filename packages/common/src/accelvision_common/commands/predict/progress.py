"""Shows the progress of `predict`."""

import sys
import time
from typing import Any

from accelvision_common.console import duration, is_main_process, say

_LINE_SECONDS = 30


class ProgressBar:
    """Draws a bar on a terminal. Elsewhere, such as in a job's log, it prints a line at intervals."""

    def __init__(self, title: str, total: int, done: int = 0) -> None:
        self._title, self._total, self._first, self._done = title, total, done, done
        self._started = self._printed = time.monotonic()
        self._bar: Any = None
        if total > 1 and is_main_process() and sys.stderr is not None and sys.stderr.isatty():
            from tqdm import tqdm  # slow to import

            self._bar = tqdm(desc=title, total=total, initial=done, leave=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, count: int) -> None:
        self._done, now = self._done + count, time.monotonic()
        if self._bar is not None:
            self._bar.update(count)
        elif count and self._done < self._total and now - self._printed >= _LINE_SECONDS:
            left = (now - self._started) * (self._total - self._done) / (self._done - self._first)
            say(f"{self._title}: {self._done:,} of {self._total:,}, {duration(left)} left")
            self._printed = now
