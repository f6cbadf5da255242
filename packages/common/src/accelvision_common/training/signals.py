"""Requests to stop. A signal only sets a flag, which the processes agree on between two updates."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# A dropped ssh session, schedulers' warnings before a time limit, and Ctrl-\. Windows has none of them.
_FATAL_BY_DEFAULT = ("SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGQUIT")
_OTHERS = tuple(signal.Signals[name] for name in _FATAL_BY_DEFAULT if hasattr(signal, name))
SIGNALS = (signal.SIGINT, signal.SIGTERM, *_OTHERS)
"""The signals that make training save and exit."""


@contextmanager
def signals_held() -> Iterator[None]:
    """Block the signals. A process that starts meanwhile inherits this, so they cannot kill it during start-up."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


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
        # Except for SIGINT and SIGTERM, a handler that `nohup` or the calling program has set is kept.
        taken = [number for number in SIGNALS if number not in _OTHERS or signal.getsignal(number) == signal.SIG_DFL]
        numbers = taken if threading.current_thread() is threading.main_thread() else []
        previous = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _handle(self, number: int, _: FrameType | None) -> None:
        if number == self.signal_number == signal.SIGINT:  # a second Ctrl-C exits immediately
            raise KeyboardInterrupt
        self.signal_number = self.signal_number or number
