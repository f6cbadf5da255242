"""Recognises out-of-memory errors on any device, and tells the user what to change."""

from collections.abc import Iterator
from contextlib import contextmanager

from accelvision_common.errors import RunError

_MESSAGES = ("out of memory", "can't allocate memory")
_IN_TRAINING = "Lower --micro-batch-size, which keeps the update the same, then run the same command again."


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA's allocator has an exception type for it, which is matched by name since torch may not be imported.
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and any(message in str(error) for message in _MESSAGES)


@contextmanager
def explaining_out_of_memory(device: str, remedy: str = _IN_TRAINING) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise RunError(f"The {device} device ran out of memory. {remedy}") from None
