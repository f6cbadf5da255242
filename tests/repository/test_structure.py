"""The rules that keep the packages apart, and each installable alone."""

import ast
import re
import sys
import tomllib
from functools import cache
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.contract.subjects import TASKS
from tests.support import ROOT

PACKAGES = ("common", *TASKS)
# Imported under a name that no installed distribution gives, and needed by another library without being imported.
DISTRIBUTIONS = {"accelvision_common": ["accelvision-common"], "dlib": ["dlib"], "torch_npu": ["torch-npu"]}
DISTRIBUTIONS |= {"mediapipe": ["mediapipe"]}
INDIRECT = {"onnxscript"}


def project(package=None):
    folder = ROOT / "packages" / package if package else ROOT
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def sources(package):
    return sorted((ROOT / "packages" / package / "src").rglob("*.py"))


@cache
def imports(package):
    nodes = [node for path in sources(package) for node in ast.walk(ast.parse(path.read_text()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    own = "accelvision_common" if package == "common" else package
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {own}


@cache
def distributions():
    return packages_distributions() | DISTRIBUTIONS


def names(requirements):
    return {canonicalize_name(Requirement(line).name) for line in requirements}


@pytest.mark.parametrize("package", PACKAGES)
def test_no_package_imports_a_task(package):
    assert not imports(package) & set(TASKS)


def test_common_names_no_task():
    named = [path.name for path in sources("common") if re.search(rf"\b({'|'.join(TASKS)})\b", path.read_text(), re.I)]
    assert named == []


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_depends_on_what_it_imports_and_no_more(package):
    declared = project(package)
    imported = {canonicalize_name(distributions()[module][0]) for module in imports(package)}
    extras = names(line for lines in declared["optional-dependencies"].values() for line in lines)
    assert imported - extras == names(declared["dependencies"]) - INDIRECT


def test_the_root_depends_on_what_its_packages_do():
    members, root = list(map(project, PACKAGES)), project()
    pin = f"accelvision-common=={root['version']}"
    assert {line for member in members for line in member["dependencies"]} == {*root["dependencies"], pin}
    assert all(member["optional-dependencies"].items() <= root["optional-dependencies"].items() for member in members)
    assert {member["version"] for member in members} == {root["version"]}
    assert "+" in root["version"]  # which no package on PyPI can have


def test_the_tasks_have_the_same_build_backend():
    assert len({(ROOT / "packages" / task / "_backend.py").read_text() for task in TASKS}) == 1
