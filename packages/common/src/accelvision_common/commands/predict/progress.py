"""How far `predict` has come."""

import time
from types import TracebackType
from typing import Self

from tqdm import tqdm

from accelvision_common.console import duration, is_main_process, say

_LINE_SECONDS = 30


class Progress:
    """A bar on a terminal. Elsewhere, such as in a job's log, a line now and then."""

    def __init__(self, title: str, total: int, done: int = 0) -> None:
        self._title, self._total, self._first, self._done = title, total, done, done
        self._started = self._said = time.monotonic()
        self._bar = tqdm(
            desc=title, total=total, initial=done, leave=False, disable=None if is_main_process() else True
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        self._bar.close()

    def advance(self, count: int) -> None:
        self._bar.update(count)
        self._done, now = self._done + count, time.monotonic()
        if self._bar.disable and count and self._done < self._total and now - self._said >= _LINE_SECONDS:
            left = (now - self._started) * (self._total - self._done) / (self._done - self._first)
            say(f"{self._title}: {self._done:,} of {self._total:,}, {duration(left)} left")
            self._said = now
