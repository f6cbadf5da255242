"""Real processes, forked from a server that has torch imported, so that each starts in a fraction of a second."""

import gc
import multiprocessing
import os
import subprocess
import tempfile
from pathlib import Path

from tests.contract.subjects import TASKS
from tests.support import ROOT, free_port

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["torch._dynamo", "tests.contract.faults", *(f"{name}.task" for name in TASKS)])
_TIMEOUT = 180  # seconds


def run_job(main, arguments, processes=1, fault=None, machines=False):
    """Run a command line on each rank, and return how each ended. `fault(pytest.MonkeyPatch)` runs first in each.

    With `machines`, each rank is alone on its machine, and works in a folder of its own named by its number.
    """
    paths = [str(ROOT), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(paths))  # for the server
    port = free_port()
    with tempfile.TemporaryDirectory() as logs:
        ranks = []
        for rank in range(processes):
            environment = os.environ | (_place(rank, processes, machines, port) if processes > 1 else {})
            folder = Path(str(rank) if machines else ".").resolve()
            folder.mkdir(exist_ok=True)
            work = (main, list(map(str, arguments)), environment, folder, Path(logs, str(rank)), fault)
            ranks.append(_CONTEXT.Process(target=_run_rank, args=work))
            ranks[-1].start()
        for process in ranks:
            process.join(_TIMEOUT)
        hung = [process for process in ranks if process.is_alive()]
        for process in hung:
            process.kill()
        ends = [
            subprocess.CompletedProcess(
                arguments, process.exitcode, *(Path(logs, f"{rank}.{stream}").read_text() for stream in (1, 2))
            )
            for rank, process in enumerate(ranks)
        ]
    assert not hung, [end.stderr for end in ends]
    return ends


def succeed(*job, **options):
    """Run a job that must succeed. Returns the result of its main process."""
    ends = run_job(*job, **options)
    assert not any(end.returncode for end in ends), "\n".join(end.stderr for end in ends)
    return ends[0]


def _place(rank, processes, machines, port):
    local_rank, local_size = (0, 1) if machines else (rank, processes)
    variables = {"RANK": rank, "WORLD_SIZE": processes, "LOCAL_RANK": local_rank, "LOCAL_WORLD_SIZE": local_size}
    variables |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "OMP_NUM_THREADS": 1}
    return {name: str(value) for name, value in variables.items()}


def _run_rank(main, arguments, environment, folder, log, fault):
    import pytest

    gc.freeze()  # or each garbage collection would scan, and so copy, the memory shared with the server
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    for stream in (1, 2):
        os.dup2(os.open(f"{log}.{stream}", os.O_WRONLY | os.O_CREAT), stream)
    multiprocessing.set_start_method("fork", force=True)
    if fault:
        fault(pytest.MonkeyPatch())
    main(arguments)
