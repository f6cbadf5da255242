"""`python -m tests.stored.write NAME` adds a run of each task, stopped halfway, in today's formats.

Run it once for each new format version. What is already here stands for users' runs, and is never rewritten.
"""

import contextlib
import json
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

from accelvision_common.engine import session
from tests.contract.subjects import TASKS, Subject
from tests.support import rows


def write(task):
    subject = Subject.create(task, Path("data"))
    with patch.object(session, "with_absolute_paths", lambda config: config):
        subject.train("run", "--stop-after", 3, "--keep", 1, *subject.exact)
        shutil.copytree("run", "resumed")
        subject.train("resumed", "--stop-after", 4, *subject.exact)
    Path("next_row.json").write_text(json.dumps(rows("resumed")[3], indent=2) + "\n")
    for view in ("resumed", "run/samples"):
        shutil.rmtree(view)
    for view in ("report.html", "README.md", ".lock"):
        Path("run", view).unlink(missing_ok=True)


if __name__ == "__main__":
    for name in TASKS:
        (folder := Path(__file__).parent / sys.argv[1] / name).mkdir(parents=True)
        with contextlib.chdir(folder):
            write(name)
