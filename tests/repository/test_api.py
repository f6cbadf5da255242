"""`accelvision_common.api` is enough for a task outside this repository. The contract suite runs the example."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

from accelvision_common import api
from tests.contract.subjects import TASKS
from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "tint" / "src"


def imported(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    names = [(node.module, alias.name) for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names]
    return names + [(alias.name, None) for node in nodes if isinstance(node, ast.Import) for alias in node.names]


def test_the_example_imports_nothing_else_of_ours():
    modules = {module for path in EXAMPLE.rglob("*.py") for module, _ in imported(path)}
    ours = {module for module in modules if module.partition(".")[0] in ("accelvision_common", "tests", *TASKS)}
    assert ours == {"accelvision_common.api"}


def test_each_name_exists_is_typed_and_is_documented():
    typed = {name: module for module, name in imported(Path(api.__file__)) if module.startswith("accelvision_common")}
    assert sorted(typed) == api.__all__
    assert all(getattr(api, name) is getattr(sys.modules[module], name) for name, module in typed.items())
    documented = set(re.findall(r"`(\w+)", (ROOT / "docs" / "extending.md").read_text()))
    assert set(api.__all__) <= documented


def test_an_outside_tasks_help_needs_no_torch():
    script = "import sys, tint.__main__ as m; m.main(['--help']); sys.exit('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(EXAMPLE)})
    assert done.returncode == 0
