"""Building a C file of this package for the processor at hand, once."""

import ctypes
import hashlib
import os
import shlex
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from accelvision_common.atomic import replacing
from accelvision_common.console import say
from accelvision_common.data.cache import cache_folder
from accelvision_common.errors import RunError

_FLAGS = ("-O2", "-march=native", "-ffp-contract=fast", "-fopenmp", "-fPIC", "-shared")


@cache
def load_library(name: str) -> ctypes.CDLL | None:
    """NAME.c as a library; or None, with a notice, where it cannot be built or loaded."""
    source = Path(__file__).with_name(f"{name}.c")
    try:
        # The compiler's macros name its version and the instructions that it may use. Machines can share a home.
        macros = sorted(_compile("-dM", "-E", "-").splitlines())
        stem = f"{name}-{_digest(source.read_bytes(), ' '.join(_command()).encode(), *macros)}"
        library = _cached(stem) or _build(source)
    except (OSError, subprocess.CalledProcessError):
        say(f"No C compiler with OpenMP could build {source.name}, so wide convolutions are slower. CC names one.")
        return None
    file_name = f"{stem}-{_digest(library)}.so"
    with suppress(OSError, RuntimeError, RunError):  # a cache that cannot be written, or is mounted noexec
        return _load(library, cache_folder() / file_name)
    try:
        with tempfile.TemporaryDirectory() as folder:
            return _load(library, Path(folder, file_name))
    except (OSError, RunError) as error:
        say(
            f"{source.name} was built but cannot be loaded ({error}), so wide convolutions are slower. "
            "Set XDG_CACHE_HOME to a folder that can be written and is not mounted noexec."
        )
        return None


def _command() -> list[str]:
    return [*shlex.split(os.environ.get("CC") or "cc"), *_FLAGS]


def _compile(*arguments: str | Path) -> bytes:
    return subprocess.run([*_command(), *arguments], input=b"", capture_output=True, check=True).stdout


def _build(source: Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        _compile(source, "-o", Path(folder, "library.so"))
        return Path(folder, "library.so").read_bytes()


def _cached(stem: str) -> bytes | None:
    """A file's name ends in the digest of its content, since loading a truncated library kills the process."""
    with suppress(OSError, RuntimeError):  # the latter where there is no home
        for path in cache_folder().glob(f"{stem}-*.so"):
            if path.stem.endswith(_digest(library := path.read_bytes())):
                return library
    return None


def _load(library: bytes, path: Path) -> ctypes.CDLL:
    if not path.exists() or path.read_bytes() != library:
        with replacing(path) as scratch:
            scratch.write_bytes(library)
    return ctypes.CDLL(str(path))


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]
