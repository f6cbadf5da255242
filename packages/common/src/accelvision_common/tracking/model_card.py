"""The README.md that makes a run folder a model repository of the Hugging Face Hub."""

import hashlib
from collections.abc import Mapping
from typing import Any

from accelvision_common.console import with_intervals
from accelvision_common.io.atomic import write_text
from accelvision_common.storage.run import RunFolder
from accelvision_common.tracking.templating import render

_MARKER = "<!-- Training rewrites this file. Delete this line to keep your own changes. -->"


def write_model_card(run: RunFolder, results: Mapping[str, Any]) -> None:
    if run.card.exists():
        present = run.card.read_bytes()
        if _MARKER.encode() not in present:
            return
        if not _is_unchanged(present):
            run.move_aside(run.card)
    scores = {split: with_intervals(results[split]) for split in ("best", "test")}
    text = render("model_card.md", task=results["task"], results={**results, **scores}, marker=_MARKER)
    write_text(run.card, f"{text}\n{_checksum_line(text.encode(errors='backslashreplace').splitlines())}\n")


def _checksum_line(lines: list[bytes]) -> str:
    return f"<!-- {hashlib.sha256(b''.join(lines)).hexdigest()[:16]} -->"


def _is_unchanged(card: bytes) -> bool:
    *lines, last = card.splitlines()
    return last == _checksum_line(lines).encode()
