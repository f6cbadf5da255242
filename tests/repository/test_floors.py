"""The lowest versions that the packages declare really work.

They are installed into a scratch folder, which goes before the environment's own on the path of a second pytest.
"""

import json
import os
import shutil
import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.repository.test_structure import project
from tests.support import ROOT

# Gigabytes with its CUDA libraries; tied to that; in need of Ascend's; compiled from source; brings a second OpenCV.
LEFT_AS_INSTALLED = {"torch", "torchvision", "torch-npu", "dlib", "mediapipe"}
# Between them they use every dependency.
SELECTION = [
    "tests/common/test_annotations.py",
    "tests/common/test_command_line.py",
    "tests/common/test_fast.py::test_winograd_gives_the_direct_result_and_gradients",
    "tests/common/test_images.py",
    "tests/common/test_run_folder.py",
    "tests/common/test_tables.py",
    "tests/c3dpo/test_formats.py",
    "tests/east/test_reference.py",
    "tests/face3d/test_predict.py",
    "tests/contract/test_wandb.py::test_a_stopped_and_resumed_run_is_one_whole_run_online[refinenet]",
    "tests/contract/test_launchers.py::test_each_config_trains_and_a_signal_saves[cpu.yaml-cyclegan-15]",
    "tests/contract/test_presets.py::test_a_preset_gives_the_same_results_on_both_backends[c3dpo-demo]",
    "tests/contract/test_presets.py::test_a_preset_gives_the_same_results_on_both_backends[refinenet-demo]",
]
DESELECTED = [
    "any_bytes",  # long, and about our own parsers
    "hub",  # an old client fixes its address at import, before the stand-in can set it
    "YCbCr",  # Pillow 12.1 and older cannot read such a TIFF uncompressed, and refuse it
]


def floors():
    """The lowest versions that the root declares. Its dependencies are the union of the packages'."""
    root = project()
    extras = [line for name, lines in root["optional-dependencies"].items() if name != "dev" for line in lines]
    return {
        canonicalize_name(requirement.name): [
            bound.version for bound in requirement.specifier if bound.operator == ">="
        ]
        for requirement in map(Requirement, [*root["dependencies"], *extras])
    }


def python(*arguments, **options):
    end = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert end.returncode == 0, end.stdout + end.stderr
    return end.stdout


def test_every_dependency_has_a_floor():
    assert [name for name, versions in floors().items() if len(versions) != 1] == []


@pytest.mark.slow
def test_the_floors_install_together_and_work(tmp_path):
    if project()["requires-python"] != ">={}.{}".format(*sys.version_info):
        pytest.skip("the oldest versions have wheels only for the oldest Python")
    wanted = {name: version for name, [version] in floors().items() if name not in LEFT_AS_INSTALLED}
    install = ("-m", "pip", "install", "--quiet", "--only-binary", ":all:")

    # A dry run resolves against this environment without changing it, and lists only what would have to differ.
    report = python(*install, "--dry-run", "--report", "-", *(f"{name}=={version}" for name, version in wanted.items()))
    described = [entry["metadata"] for entry in json.loads(report)["install"]]
    changed = {canonicalize_name(package["name"]): package["version"] for package in described}
    assert not changed.keys() & LEFT_AS_INSTALLED
    folder = tmp_path / "floors"
    python(*install, "--no-deps", "--no-compile", "--target", folder, *map("==".join, changed.items()))

    # A newer version's metadata stays in view, and may name a pytest plugin that the floor lacks.
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    versions = "import importlib.metadata, sys; print(*map(importlib.metadata.version, sys.argv[1:]))"
    found = python("-c", versions, *wanted, env=environment).split()
    assert list(map(Version, found)) == list(map(Version, wanted.values()))
    options = (
        "-q",
        "-p",
        "no:cacheprovider",
        "--basetemp",
        tmp_path / "tests",
        "-k",
        f"not ({' or '.join(DESELECTED)})",
    )
    python("-m", "pytest", *options, *SELECTION, cwd=ROOT, env=environment)
    shutil.rmtree(folder)  # most of a gigabyte
