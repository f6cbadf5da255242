"""Helpers for the tests of every package."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import onnx
import pytest
import torch
from safetensors.torch import load_file

ROOT = Path(__file__).parent.parent


def rows(run):
    """metrics.jsonl, without the timings."""
    lines = (Path(run) / "metrics.jsonl").read_text().splitlines()
    return [{key: value for key, value in json.loads(line).items() if not key.startswith("speed/")} for line in lines]


def results(run):
    return json.loads((Path(run) / "results.json").read_text())


def begin_run(folder, data="/elsewhere"):
    """The files by which a run is known, as they are before its first step."""
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yaml").write_text(f"format: 1\ntask: tint\ndata: {Path(data).resolve()}\noutput: {folder}\n")
    (folder / "metrics.jsonl").touch()


def last_checkpoint(run):
    return max((Path(run) / "checkpoints").glob("step-*"))


def last_weights(run):
    return load_file(last_checkpoint(run) / "weights.safetensors")


def assert_same_run(first, second):
    """Bit for bit: weights, optimiser state, each process's own state, the model and the logged figures."""
    assert last_checkpoint(first).name == last_checkpoint(second).name
    checkpoint = Path("checkpoints", last_checkpoint(first).name)
    for file in (checkpoint / "weights.safetensors", checkpoint / "state.safetensors", "model.safetensors"):
        torch.testing.assert_close(load_file(Path(first) / file), load_file(Path(second) / file), rtol=0, atol=0)
    assert rows(first) == rows(second)


def refused(main, arguments, capsys):
    """The message with which a command line is refused."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    assert stop.value.code == 2
    return capsys.readouterr().err


def stored_model(task, source):
    return import_module(f"{task}.definition").TASK.inference_parts.build_converter().read_model(source)


def onnx_spec(task, source):
    """How `export` traces the model, with the default options."""
    return stored_model(task, source).onnx_spec(import_module(f"{task}.definition").TASK.load(source).pipeline.options)


def onnx_metadata(path):
    """The JSON with which an export describes its inputs and outputs."""
    return json.loads(next(one.value for one in onnx.load(path).metadata_props if one.key == "accelvision"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start(*arguments, config=None, launcher=(), port=None, stderr=subprocess.PIPE):
    """Start `accelerate launch -m ...` on the CPU, with a file of accelerate_configs/ or with none."""
    command = [sys.executable, "-m", "accelerate.commands.launch", *launcher]
    if config:
        port = port or free_port()
        command += ["--config_file", ROOT / "accelerate_configs" / config, "--main_process_port", port]
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths, "CUDA_VISIBLE_DEVICES": ""}
    environment.pop("OMP_NUM_THREADS", None)
    command = [str(part) for part in (*command, "-m", *arguments)]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on ignoring it
    try:
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True)
    finally:
        signal.signal(signal.SIGINT, before)


def finish(process, timeout=600):
    try:
        output, errors = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        process.terminate()
        raise
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def wait_for(pattern, process):
    deadline = time.monotonic() + 240
    while not any(path.is_dir() or path.stat().st_size for path in Path().glob(pattern)):
        if process.poll() is not None or time.monotonic() > deadline:
            process.terminate()
            pytest.fail(finish(process).stderr)
        time.sleep(0.02)


def launch(*arguments, **options):
    """Run `start` to a successful end."""
    done = finish(start(*arguments, **options))
    assert done.returncode == 0, done.stderr
    return done
