"""Requests to stop. A signal only sets a flag, which the processes agree on between two updates."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class StopRequest:
    def __init__(self, max_minutes: float | None) -> None:
        self._deadline = float("inf") if max_minutes is None else time.monotonic() + 60 * max_minutes
        self.signal_number: int | None = None

    def signalled(self) -> bool:
        return self.signal_number is not None

    def pending(self) -> bool:
        return self.signalled() or time.monotonic() >= self._deadline

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _note(self, number: int, _: FrameType | None) -> None:
        if number == self.signal_number == signal.SIGINT:  # a second Ctrl-C means now
            raise KeyboardInterrupt
        self.signal_number = self.signal_number or number
