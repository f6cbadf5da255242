"""accelerate_configs/slurm.sh, with stand-ins for `srun` and `scontrol` and two machines on loopback."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support import ROOT, finish, free_port, last_checkpoint, results, rows, wait_for

SCRIPT = ROOT / "accelerate_configs" / "slurm.sh"
OPTIONS = dict(re.findall(r"^#SBATCH --([\w-]+)=?(.*)$", SCRIPT.read_text(), re.MULTILINE))
STAND_INS = {
    "scontrol": r'test "$*" = "show hostnames node[1-2]" && printf "127.0.0.1\nnode2\n"',
    "srun": """
        for node in $(seq 0 $((SLURM_NNODES - 1))); do SLURM_NODEID=$node "$@" & tasks+=($!); done
        for task in "${tasks[@]}"; do wait "$task" || status=$?; done
        exit "${status:-0}"
    """,
}


def sbatch(*arguments):
    Path("bin").mkdir(exist_ok=True)
    for name, body in STAND_INS.items():
        Path("bin", name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        Path("bin", name).chmod(0o755)
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path("bin").resolve()), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_NODELIST": "node[1-2]",
        "SLURM_NNODES": OPTIONS["nodes"],
        "SLURM_GPUS_ON_NODE": "1",
        "MASTER_PORT": str(free_port()),
        "CUDA_VISIBLE_DEVICES": "",
    }
    command = ["bash", SCRIPT, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=ROOT, env=environment, **pipes)


def test_a_requeued_job_adds_to_its_log():
    assert "requeue" in OPTIONS
    assert OPTIONS["open-mode"] == "append"


@pytest.mark.slow
def test_the_warning_signal_saves_and_the_same_command_resumes(subjects, wandb_server):
    endless = ("--steps", 100_000, "--eval-every", 100_000, "--save-every", 100_000)
    _, *flags = subjects("c3dpo").command(Path("run").resolve(), *endless, "--wandb.mode", "online")
    name, margin = OPTIONS["signal"].split("@")

    job = sbatch("c3dpo", *flags)
    wait_for("run/metrics.jsonl", job)
    [srun] = psutil.Process(job.pid).children()
    grace = [launcher.environ().get("TORCH_ELASTIC_SHUTDOWN_TIMEOUT") for launcher in srun.children()]
    for process in srun.children(recursive=True):  # SLURM may signal all of a step, W&B's service too
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.Signals[f"SIG{name}"])
    end = finish(job)
    assert grace == [margin, margin]
    assert "Stopped at step" in end.stderr, end.stderr
    stopped = results("run")["step"]
    assert last_checkpoint("run").name == f"step-{stopped:07d}"
    assert results("run")["hardware"]["processes"] == 2
    assert set(wandb_server.only_run.steps) == {row["global_step"] for row in rows("run")}

    end = finish(sbatch("c3dpo", *flags, "--stop-after", stopped + 2))
    assert end.returncode == 0, end.stderr
    assert sorted(set(wandb_server.only_run.steps)) == list(range(1, stopped + 3))
