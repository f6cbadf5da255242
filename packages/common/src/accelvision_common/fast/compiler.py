"""Building a C file of this package for the processor at hand, once."""

import ctypes
import hashlib
import os
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from accelvision_common.atomic import replacing
from accelvision_common.console import say
from accelvision_common.data.cache import cache_folder
from accelvision_common.errors import RunError

_FLAGS = ("-O2", "-march=native", "-ffp-contract=fast", "-fopenmp", "-fPIC", "-shared")


@cache
def load_library(name: str) -> ctypes.CDLL | None:
    """NAME.c as a library; or None, with a notice, where it cannot be built."""
    source, command = Path(__file__).with_name(f"{name}.c"), [*shlex.split(os.environ.get("CC") or "cc"), *_FLAGS]

    def run(*arguments: str | Path) -> bytes:
        return subprocess.run([*command, *arguments], input=b"", capture_output=True, check=True).stdout

    def build(path: Path) -> ctypes.CDLL:
        if not path.exists():
            with replacing(path) as scratch:
                run(source, "-o", scratch)
        return ctypes.CDLL(str(path))

    try:
        # The compiler's macros name its version and the instructions that it may use. Machines can share a home.
        macros = sorted(run("-dM", "-E", "-").splitlines())
        digest = hashlib.sha256(b"".join([source.read_bytes(), " ".join(command).encode(), *macros])).hexdigest()
        try:
            return build(cache_folder() / f"{name}-{digest[:16]}.so")
        except (OSError, RuntimeError, RunError):  # a cache that cannot be written, or holds a damaged file
            with tempfile.TemporaryDirectory() as folder:
                return build(Path(folder, f"{name}.so"))
    except (OSError, RunError, subprocess.CalledProcessError):
        say(f"No C compiler with OpenMP could build {source.name}, so wide convolutions are slower. CC names one.")
        return None
