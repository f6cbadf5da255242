"""Measures a command's time and peak memory."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence

Figures = dict[str, float]

# A child's peak memory includes its parent's at the fork, so a small intermediate process starts the command.
_MEASURE = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status)
"""


def measure(command: Sequence[object], empty_cache: bool = False) -> Figures:
    """The `seconds` and the peak `memory` of a whole command, unless it prints its own as a last line of JSON."""
    words = list(map(str, command))
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ({"XDG_CACHE_HOME": cache} if empty_cache else {})
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-c", _MEASURE, *words], env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    *lines, memory = done.stdout.splitlines()
    own = json.loads(lines[-1]) if lines and lines[-1].startswith("{") else {}
    return {"seconds": seconds, "memory": int(memory), **own}


def alternate(contenders: Mapping[str, Callable[[], Figures]], rounds: int) -> dict[str, Figures]:
    """The medians of each variant. The variants take turns, so that other load slows them equally."""
    runs = [{name: run() for name, run in contenders.items()} for _ in range(rounds)]
    return {
        name: {key: statistics.median(run[name][key] for run in runs) for key in runs[0][name]} for name in contenders
    }
