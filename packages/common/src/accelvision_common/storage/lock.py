"""Keeping a second job out of a run folder, with a lock that no dead job goes on holding."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from accelvision_common.console import say
from accelvision_common.errors import UserError
from accelvision_common.storage.layout import LOCK

_LEASE = ".lease"
_LEASE_SECONDS = 20.0
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create `folder` and hold it. A folder that was new and stays empty is removed again."""
    try:
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        lock = _acquire(folder)
    except Timeout:
        raise UserError(f"Another process is training in {folder}. Wait for it, or choose another --output.") from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Choose another --output.") from None
    try:
        yield
    finally:
        lock.release()
        if is_new and {entry.name for entry in folder.iterdir()} <= {LOCK, _LEASE}:
            shutil.rmtree(folder, ignore_errors=True)


def _acquire(folder: Path) -> BaseFileLock:
    """flock, which the system frees when its process dies. Without it, as on Lustre, a lease that is renewed."""
    try:
        # filelock's own fallback is a marker file, which outlives a job that is killed on another machine.
        lock: BaseFileLock = FileLock(folder / LOCK, timeout=0, fallback_to_soft=False)
        lock.acquire()
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        if (folder / _LEASE).exists():
            say(f"Waiting up to {_LEASE_SECONDS:.0f} s to see whether the job that held {folder} is still alive.")
        lock = SoftFileLease(folder / _LEASE, lease_duration=_LEASE_SECONDS, timeout=1.25 * _LEASE_SECONDS)
        lock.acquire()
    return lock
