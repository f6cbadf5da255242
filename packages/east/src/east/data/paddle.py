"""PaddleOCR's lists, with an image's path, a tab and a JSON list of boxes on each line, and PPOCRLabel's files."""

import json
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from accelvision_common.data.images import BadSample
from east.data.annotations import Outline, is_dont_care, outline, read_annotation

LABELS, DRAFTS, CHECKED = "Label.txt", "Cache.cach", "fileState.txt"

_LINE = re.compile(r"\s*([^\t\n]+?\.[A-Za-z]+)[\t ]+(\[\s*[{\]].*)")


def checked_names(folder: Path) -> set[str]:
    """The names of the images in this folder that were checked in PPOCRLabel."""
    text = read_annotation(folder / CHECKED) if (folder / CHECKED).is_file() else ""
    return {PureWindowsPath(line.partition("\t")[0]).name for line in text.split("\n") if line}


def is_list(text: str) -> bool:
    return any(map(_LINE.match, text.split("\n", 8)))


def split_list(text: str) -> Iterator[tuple[int, str, str]]:
    """Each line's number, its path, and its boxes, which are empty if the line is damaged."""
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            match = _LINE.match(line)
            yield (number, match[1], match[2]) if match else (number, line.split("\t")[0], "")


def parse_boxes(text: str, place: str) -> list[Outline]:
    if not text:
        raise BadSample(f"{place}: expected a picture's path, a tab, and a JSON list of boxes")
    return [
        outline(
            entry["points"],
            is_dont_care(entry.get("transcription")) or entry.get("transcription") == "*" or is_difficult(entry),
            f"{place}, box {number}",
        )
        for number, entry in enumerate(with_points(parse_json(text, place), place), 1)
    ]


def parse_json(text: str, place: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadSample(f"{place}: not valid JSON ({error})") from None


def with_points(entries: Any, place: object) -> list[dict[str, Any]]:
    if not isinstance(entries, list) or not all(isinstance(entry, dict) and "points" in entry for entry in entries):
        raise BadSample(f"{place}: expected a list of objects, each with `points`")
    return entries


def is_difficult(entry: dict[str, Any]) -> bool:
    return str(entry.get("difficult")).lower() in ("true", "1")
