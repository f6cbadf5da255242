"""A lock that keeps a second job out of a folder, and is released if its job dies."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from accelvision_common.console import say
from accelvision_common.errors import UserError

LOCK = ".lock"
"""The lock file of a run folder."""

_LEASE_SECONDS = 20.0
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(folder: Path, name: str = LOCK, activity: str = "training") -> Iterator[None]:
    """Create `folder` and hold the lock file `name` in it. A folder that was new and stays empty is removed again."""
    try:
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        lock = _acquire(folder / name)
    except Timeout:
        message = f"Another process is {activity} in {folder}. Wait for it, or choose another --output."
        raise UserError(message) from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Choose another --output.") from None
    try:
        yield
    finally:
        is_unused = is_new and all(entry.name in (name, _lease(folder / name).name) for entry in folder.iterdir())
        if is_unused or name != LOCK:
            with suppress(OSError):  # before the release, so that another process's lock is never deleted
                (folder / name).unlink()
        lock.release()
        if is_unused:
            with suppress(OSError):
                folder.rmdir()


def _lease(lock: Path) -> Path:
    return lock.with_name(lock.name.replace("lock", "lease"))


def _acquire(path: Path) -> BaseFileLock:
    """Use flock, which the system releases when the process dies. Where it is missing, as on Lustre, use a lease."""
    try:
        # filelock's own fallback is a marker file, which outlives a job that is killed on another machine.
        lock: BaseFileLock = FileLock(path, timeout=0, fallback_to_soft=False)
        lock.acquire()
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        if _lease(path).exists():
            say(f"Waiting up to {_LEASE_SECONDS:.0f} s to see whether the job that held {path.parent} is still alive.")
        lock = SoftFileLease(_lease(path), lease_duration=_LEASE_SECONDS, timeout=1.25 * _LEASE_SECONDS)
        lock.acquire()
    return lock
