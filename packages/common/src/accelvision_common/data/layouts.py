"""The message for data that is in no layout that its task reads."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from accelvision_common.data.files import IMAGE_SUFFIXES, find_files, scanning
from accelvision_common.errors import UserError

_PATH = re.compile(r"(?<![\w`<])(?:[\w-]+/)*(?:[\w-]*\.[a-z]\w*|[\w-]+/)")
_ARCHIVES = {".7z", ".rar", ".tar", ".tgz", ".zip"}
_LISTED = 6  # folders


class _AnySuffix(frozenset[str]):
    def __contains__(self, suffix: object) -> bool:
        return True


def unknown_layout(path: Path, what: str, layouts: Mapping[str, str]) -> UserError:
    """Says what was found, which layout is nearest, and what that lacks. `what` is such as `segmentation data`.

    `layouts` has a sentence for each. The paths in it are what is sought: `train.txt`, `masks/`, `images/NAME.jpg` or
    `.json`, where NAME is any name, and a picture may have any format.
    """
    root = path if path.is_dir() else path.parent
    with scanning():
        files = [file.relative_to(root) for file in (find_files(path, _AnySuffix()) if path.is_dir() else [path])]
    if not files:
        return UserError(f"{path} is not {what}: it holds no files.")
    lines = [f"{path} is not {what} in a known layout.", f"Found: {_inventory(files)}"]
    if archives := [file for file in files if _ARCHIVES.intersection(map(str.lower, file.suffixes))]:
        lines.append(
            f"Unpack {archives[0]} first" + (", or give it as the data." if archives[0].suffix == ".zip" else ".")
        )

    listing = "".join(f"/{file.as_posix()}\n" for file in files)
    folders = sorted({part for file in files for part in file.parts[:-1]})
    wanted = {name: _PATH.findall(text) for name, text in layouts.items()}
    present = {part: _is_present(part, listing) for parts in wanted.values() for part in parts}

    def nearness(name: str) -> float:
        parts = wanted[name]
        return sum(_weight(part) * (present[part] or 0.5 * bool(_meant(part, folders))) for part in parts) / (
            len(parts) + 1
        )

    if nearness(nearest := max(layouts, key=nearness)):
        missing = [part + _meant(part, folders) for part in wanted[nearest] if not present[part]]
        lines.append(f"Nearest layout: {nearest}, which is {layouts[nearest]}")
        lines.append(
            f"Missing: {', '.join(missing) or 'no file, but their content or their names are not as it needs'}"
        )
    lines += ["The layouts are:", *(f"  {name}: {text}" for name, text in layouts.items())]
    return UserError("\n".join(lines))


def _inventory(files: Sequence[Path]) -> str:
    kinds: dict[str, Counter[str]] = defaultdict(Counter)
    for file in files:
        kinds["".join(f"{part}/" for part in file.parts[:-1][:2]) or "./"][file.suffix.lower() or "other"] += 1
    largest = sorted(kinds, key=lambda folder: -kinds[folder].total())[:_LISTED]
    lines = [
        f"{folder} ({', '.join(f'{n:,} {kind}' for kind, n in kinds[folder].most_common(4))})" for folder in largest
    ]
    return "; ".join(sorted(lines)) + (f"; and {len(kinds) - _LISTED} more folders" if len(kinds) > _LISTED else "")


def _is_present(part: str, listing: str) -> bool:
    folder, _, name = part.rpartition("/")
    stem, dot, suffix = name.rpartition(".")
    suffixes = IMAGE_SUFFIXES if dot + suffix in IMAGE_SUFFIXES else {dot + suffix}
    inside = f"/{re.escape(folder)}/(?:.*/)?" if folder else "/"
    stem = re.escape(stem or "NAME").replace("NAME", "[^/\n]*")
    pattern = f"{inside}{stem}(?:{'|'.join(map(re.escape, suffixes))})$"
    return re.search(pattern, listing, re.IGNORECASE | re.MULTILINE) is not None


def _weight(part: str) -> float:
    """A fixed name says more of a layout than a suffix does, and pictures are in all of them."""
    if "/" in part or not part.startswith(("NAME.", ".")):
        return 2
    return 0.1 if Path(part).suffix in IMAGE_SUFFIXES else 1


def _meant(part: str, folders: Sequence[str]) -> str:
    """A hint at the folder that may be the one which `part` lies in, under another name."""
    wanted, names = part.rpartition("/")[0].lower(), {folder.lower(): folder for folder in folders}
    close = difflib.get_close_matches(wanted, names, n=1, cutoff=0.7) if wanted and wanted not in names else []
    return f" (is it {names[close[0]]}/?)" if close else ""
