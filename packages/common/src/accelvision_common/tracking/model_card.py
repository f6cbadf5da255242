"""The README.md that makes a run folder a model repository of the Hugging Face Hub."""

from collections.abc import Mapping
from typing import Any

from accelvision_common.atomic import write_text
from accelvision_common.storage.run import RunFolder
from accelvision_common.tracking.templating import render

_MARKER = "<!-- Training rewrites this file. Delete this line to keep your own changes. -->"


def write_model_card(run: RunFolder, results: Mapping[str, Any]) -> None:
    if not run.card.exists() or _MARKER.encode() in run.card.read_bytes():
        write_text(run.card, render("model_card.md", task=results["task"], results=results, marker=_MARKER))
