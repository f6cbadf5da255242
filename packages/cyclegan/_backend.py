"""Hatchling, except that pip is told where accelvision-common is. It is on no index, and pip reads no workspace.

The code is in common's folder, which lies beside this one in a checkout and in pip's clone of it.
"""

import runpy
from pathlib import Path

from hatchling.build import *  # noqa: F403

if (_shared := Path(__file__).parents[1] / "common" / "sibling_backend.py").is_file():  # not in an sdist
    prepare_metadata_for_build_wheel = runpy.run_path(str(_shared))["prepare_metadata_for_build_wheel"]
