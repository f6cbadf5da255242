"""Every way of installing, into a new environment outside the checkout, with an index of decoy packages.

The libraries are borrowed from the environment of the tests, so nothing is downloaded.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import accelvision_common
from tests.contract.subjects import TASKS, Subject
from tests.repository.test_structure import PACKAGES, names, project
from tests.support import ROOT, results

pytestmark = pytest.mark.slow


def run(*command, **options):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_", "PYTHON"))}
    environment["PIP_CONFIG_FILE"] = os.devnull
    end = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, **options)
    assert end.returncode == 0, end.stdout + end.stderr
    return end.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of what is distributed, as a git repository."""
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "packages", folder / "packages", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-m", "a"],
    ):
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def decoys(tmp_path_factory):
    """Packages that someone else could publish under this project's names."""
    folder = tmp_path_factory.mktemp("decoys")
    for name in ("accelvision_common", "common", "east", "refinenet"):
        for version in (accelvision_common.__version__, "99"):
            with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
                info = f"{name}-{version}.dist-info"
                wheel.writestr(f"{name}/__init__.py", "raise SystemExit('a decoy was installed')")
                wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
                wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
                wheel.writestr(f"{info}/RECORD", "")
    return folder


@pytest.fixture(scope="module")
def wheels(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for package in PACKAGES:
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source / "packages" / package)
    return folder


def install(installer, decoys, *requirements):
    venv.create("env", symlinks=True)
    python = Path("env/bin/python").absolute()
    # A line of a .pth file does not bring the .pth files of its folder, and so not the checkout.
    (next(Path("env/lib").glob("*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-index", "--find-links", decoys, "--no-build-isolation"]
    if installer == "pip":
        run(python, "-m", "pip", "install", "--no-cache-dir", *options, *requirements)
    else:  # which does not see borrowed libraries
        Path("borrowed.txt").write_text("\n".join(names(project()["dependencies"])))
        options += ["--python", python, "--no-cache", "--no-config", "--excludes", "borrowed.txt"]
        run(sys.executable, "-m", "uv", "pip", "install", *options, *requirements)


def installed_tasks():
    found = f"import importlib.util as u; print(*(name for name in {TASKS} if u.find_spec(name)))"
    return set(run("env/bin/python", "-c", found).split())


@pytest.mark.parametrize(
    ("installer", "route", "tasks"),
    [
        ("pip", "folder", ["cyclegan"]),
        ("pip", "git", ["east", "c3dpo"]),
        ("pip", "wheels", ["refinenet"]),
        ("pip", "editable", ["face3d"]),
        ("pip", "root", sorted(TASKS)),
        ("uv", "folder", ["face3d"]),
        ("uv", "git", ["refinenet"]),
        ("uv", "wheels", ["c3dpo"]),
        ("uv", "editable", ["east"]),
        ("uv", "root", TASKS),
    ],
)
def test_a_task_installs_alone_and_runs(installer, route, tasks, source, decoys, wheels, tmp_path):
    packages = source / "packages"
    requirements = {
        "folder": [packages / tasks[0]],
        "git": [f"git+{source.as_uri()}#subdirectory=packages/{task}" for task in tasks],
        "wheels": ["--find-links", wheels, f"accelvision-{tasks[0]}"],
        "editable": ["-e", packages / tasks[0], *(["-e", packages / "common"] if installer == "pip" else [])],
        "root": [source],
    }
    install(installer, decoys, *requirements[route])
    assert installed_tasks() == set(tasks)
    assert "--preset" in run(f"env/bin/{tasks[0]}", "train", "--help")
    if installer == "pip":  # uv installs the same wheels
        run(f"env/bin/{tasks[0]}", *Subject.create(tasks[0], tmp_path / "data").command("run", "--steps", 1))
        assert results("run")["finished"]
        assert Path("run/report.html").is_file()


def test_wheels_carry_their_data_and_the_plain_pin(wheels):
    contents = {
        path.name.split("-")[0].removeprefix("accelvision_"): zipfile.ZipFile(path) for path in wheels.glob("*.whl")
    }
    assert set(contents) == set(PACKAGES)
    assert {"py.typed", "report.html", "model_card.md"} <= {Path(name).name for name in contents["common"].namelist()}
    for task in TASKS:
        assert f"{task}/py.typed" in contents[task].namelist()
        metadata = next(name for name in contents[task].namelist() if name.endswith("METADATA"))
        assert f"Requires-Dist: accelvision-common=={project()['version']}\n" in contents[task].read(metadata).decode()
