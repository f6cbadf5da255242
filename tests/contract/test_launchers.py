"""Runs started by `accelerate launch` itself. Each start takes many seconds, so the tasks take turns."""

import itertools
import os
import pty
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.contract.jobs import succeed
from tests.contract.subjects import TASKS
from tests.support import ROOT, finish, free_port, last_checkpoint, results, rows, start, wait_for

pytestmark = pytest.mark.slow

ONE_MACHINE = sorted(path.name for path in (ROOT / "accelerate_configs").glob("*.yaml") if "node" not in path.name)
ENDLESS = ("--steps", 100_000, "--eval-every", 100_000, "--save-every", 100_000)


@pytest.mark.parametrize(
    ("config", "task", "number"),
    list(zip(ONE_MACHINE, itertools.cycle(TASKS), itertools.cycle([signal.SIGTERM, signal.SIGINT]), strict=False)),
)
def test_each_config_trains_and_a_signal_saves(config, task, number, subjects):
    _, *flags = subjects(task).command("run", *ENDLESS, "--workers", 1)
    several = config.startswith("multi")
    process = start(f"{task}.train", *flags, config=config, launcher=["--num_processes", 2] if several else [])
    wait_for("run/metrics.jsonl", process)
    process.send_signal(number)
    log = finish(process).stderr
    assert "Stopped at step" in log
    assert "%|" not in log  # a bar is for a terminal
    assert last_checkpoint("run").name == f"step-{rows('run')[-1]['global_step']:07d}"
    assert results("run")["hardware"]["processes"] == 1 + several


def test_two_launchers_train_as_two_machines(subjects):
    _, *flags = subjects("refinenet").command("run")
    options = {"config": "multi_node.yaml", "port": free_port()}
    machines = [
        start("refinenet.train", *flags, launcher=["--num_processes", 2, "--machine_rank", rank], **options)
        for rank in (0, 1)
    ]
    for end in map(finish, machines):
        assert end.returncode == 0, end.stderr
    assert (results("run")["finished"], results("run")["hardware"]["processes"]) == (True, 2)


def test_max_restarts_resumes_after_a_rank_dies(subjects):
    _, *flags = subjects("c3dpo").command("run", "--steps", 100, "--eval-every", 100)
    process = start("c3dpo.train", *flags, config="multi_cpu.yaml", launcher=["--max_restarts", 1])
    wait_for("run/checkpoints/step-*", process)
    next(child for child in psutil.Process(process.pid).children() if child.environ().get("RANK") == "1").kill()
    end = finish(process)
    assert (end.returncode, "from step" in end.stderr) == (0, True), end.stderr
    assert [row["global_step"] for row in rows("run")] == list(range(1, 101))


def test_on_a_terminal_the_launcher_shows_a_bar():
    screen, terminal = pty.openpty()
    process = start("tests.common.toy", "train", "--output", "run", stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # how Linux says that the other side has closed
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert finish(process).returncode == 0, shown
    assert re.search(rb"\r100%\|.*\| 10/10, .* left", shown)


def test_a_wandb_server_that_never_answers_stops_nothing(subjects, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.delenv("WANDB_MODE")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        subject = subjects("cyclegan")
        end = succeed(subject.main, subject.command("run", "--wandb.mode", "online"))
    assert "could not be reached" in end.stderr
    assert results("run")["finished"]
    assert list(Path("run/wandb").glob("offline-run-*"))


def test_torch_npu_without_cann_is_explained():
    Path("torch_npu.py").write_text("raise ImportError('libhccl.so: cannot open shared object file')")
    Path("torch_npu-1.dist-info").mkdir()
    Path("torch_npu-1.dist-info/METADATA").write_text("Name: torch-npu\nVersion: 1\n")
    Path("torch_npu-1.dist-info/entry_points.txt").write_text("[torch.backends]\ntorch_npu = torch_npu:_autoload\n")
    environment = os.environ | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "1"}
    end = subprocess.run([sys.executable, "-m", "east.train"], env=environment, capture_output=True, text=True)
    assert (end.returncode, len(end.stderr.splitlines())) == (2, 1), end.stderr
    assert all(word in end.stderr for word in ("libhccl.so", "set_env.sh", "pip uninstall torch-npu"))
