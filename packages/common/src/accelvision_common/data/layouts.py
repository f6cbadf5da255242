"""The errors for data that is in no known format, or that can be read in several ways."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from accelvision_common.data.files import find_files
from accelvision_common.errors import UserError
from accelvision_common.io.text import load_json, load_xml

_ARCHIVES = {".7z", ".rar", ".tar", ".tgz", ".zip"}
_LISTED_FOLDERS = 6
_PARSED_FILES = 3  # in each folder, to find the cause
_OTHER_TOOLS = {
    "Label Studio's own JSON. In Label Studio, export as COCO or YOLO": (
        {"data", "annotations"},
        {"data", "completions"},
        {"annotation_id", "annotator"},
        {"result", "task"},
    ),
    "Supervisely's own JSON. In Supervisely, export as COCO, or as masks": ({"objects", "size"}, {"classes", "tags"}),
    "VIA's own JSON. In the VGG Image Annotator, choose Export Annotations (COCO format)": (
        {"filename", "regions"},
        {"_via_img_metadata"},
        {"project", "file", "metadata"},
    ),
}


def ambiguous(problem: str, readings: Mapping[str, Sequence[str | Path]]) -> UserError:
    """The error for data with several plausible readings. It prints the flags that choose each.

    `problem` is a full sentence, and `readings` maps a short description to command-line arguments.
    """
    lines = (f"  For {name}:\n    {shlex.join(map(str, arguments))}" for name, arguments in readings.items())
    return UserError("\n".join([f"{problem} Run the command again with one of these as its data:", *lines]))


def unknown_layout(path: Path, what: str, layouts: Mapping[str, str], hint: str = "") -> UserError:
    """The error for data in no known format. It says what was found, any likely cause, and the known formats.

    `what` is a phrase such as `segmentation data`, `layouts` describes each format, and `hint` is a last sentence.
    """
    root = path if path.is_dir() else path.parent
    files = find_files(path, None) if path.is_dir() else [path]
    if not files:
        return UserError(f"{path} is not {what}: it holds no files.")
    lines = [f"{path} is not {what} in a known format.", f"Found: {_inventory(files, root)}", *_causes(files)]
    lines += ["Known formats:", *(f"  {name}: {text}" for name, text in layouts.items()), hint]
    return UserError("\n".join(lines).rstrip())


def _inventory(files: Sequence[Path], root: Path) -> str:
    kinds: dict[str, Counter[str]] = defaultdict(Counter)
    for file in files:
        folder = "".join(f"{part}/" for part in file.parent.relative_to(root).parts[:2]) or "./"
        kinds[folder][file.suffix.lower() or "other"] += 1
    largest = sorted(kinds, key=lambda folder: -kinds[folder].total())[:_LISTED_FOLDERS]
    lines = (f"{name} ({', '.join(f'{n:,} {kind}' for kind, n in kinds[name].most_common(4))})" for name in largest)
    more = len(kinds) - len(largest)
    return "; ".join(sorted(lines)) + (f"; and {more} more folders" if more else "")


def _causes(files: Sequence[Path]) -> Iterator[str]:
    if archive := next((file for file in files if _ARCHIVES.intersection(map(str.lower, file.suffixes))), None):
        yield f"Unpack {archive.name} first" + (", or give it as the data." if archive.suffix == ".zip" else ".")
    parsed: Counter[Path] = Counter()
    causes: dict[str, str] = {}
    for file in (file for file in files if file.suffix.lower() in (".json", ".xml")):
        parsed[file.parent] += 1
        if parsed[file.parent] > _PARSED_FILES or len(parsed) > _LISTED_FOLDERS:
            continue
        try:
            keys = _keys(load_json(file) if file.suffix.lower() == ".json" else load_xml(file))
        except UserError as error:
            causes.setdefault("damaged", str(error))
            continue
        for tool, marks in _OTHER_TOOLS.items():
            if any(mark <= keys for mark in marks):
                causes.setdefault(tool, f"{file} is {tool}.")
    yield from causes.values()


def _keys(document: object) -> set[str]:
    """The keys of a JSON document and of its first entry."""
    entries = document.values() if isinstance(document, dict) else document if isinstance(document, list) else ()
    return {key for part in (document, next(iter(entries), None)) if isinstance(part, dict) for key in part}
