"""What `predict` reads: the files of a folder, or the rows of a table."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from accelvision_common.data import limits
from accelvision_common.data.clips import VIDEO_SUFFIXES
from accelvision_common.data.files import IMAGE_SUFFIXES, find_files
from accelvision_common.data.images import ImageFile
from accelvision_common.data.stacks import has_frames
from accelvision_common.data.tables import is_table, local_path, read_tables
from accelvision_common.errors import require
from accelvision_common.hub import is_on_hub

_MAX_TABLE_NAME = 200  # bytes, which leaves room for our suffixes within a file system's 255


@dataclass(frozen=True)
class Source:
    """One input, not yet read."""

    name: str
    """A relative path with forward slashes, after which its results are named."""
    location: str
    """What messages call it."""
    content: Any
    """What the predictor's `read` makes an item of, such as an `ImageFile`."""
    path: Path | None = None
    """The file, if it is one."""
    size: Callable[[], tuple[int, int] | None] = lambda: None
    """A picture's width and height, without decoding it. An input of unknown size is worked on alone."""
    is_clip: bool = False
    """Whether it has frames: a video, an animation or a stack."""
    is_still: bool = True
    """Whether it gets a picture's results. An animation or a stack gets those too, of its first frame."""


@dataclass(frozen=True)
class Inputs:
    """All that was found under --input."""

    sources: Sequence[Source]
    noun: str
    unreadable: Sequence[str] = ()
    """A line for each folder or link that could not be followed."""


def names_a_table(path: Path) -> bool:
    return (os.path.exists(path) or is_on_hub(path)) and is_table(str(path))  # noqa: PTH110 - never raises


def find_pictures(path: Path, output: Path, columns: Sequence[str] = ()) -> Inputs:
    """Sources whose content is an `ImageFile`."""
    if names_a_table(path):
        return Inputs(_pictures(_table_pictures(str(path), columns)), "pictures")
    files = find_input_files(path, output, IMAGE_SUFFIXES, "pictures")
    return Inputs(_pictures(ImageFile(one.name, one.content) for one in files.sources), "pictures", files.unreadable)


def find_pictures_and_clips(path: Path, output: Path, columns: Sequence[str] = (), also: Iterable[str] = ()) -> Inputs:
    """As `find_pictures`, followed by the videos. Files with a suffix in `also` are listed among the pictures."""
    if names_a_table(path):
        return find_pictures(path, output, columns)
    files = find_input_files(path, output, {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *also}, "pictures or videos")
    videos = [replace(one, is_clip=True, is_still=False) for one in files.sources if _is_video(one)]
    pictures = _pictures(ImageFile(one.name, one.content) for one in files.sources if not _is_video(one))
    noun = " and ".join(noun for noun, found in (("pictures", pictures), ("videos", videos)) if found)
    return Inputs([*map(_with_frames, pictures), *videos], noun, files.unreadable)


def _is_video(source: Source) -> bool:
    return Path(source.name).suffix.lower() in VIDEO_SUFFIXES


def _with_frames(picture: Source) -> Source:
    if picture.path is None or not has_frames(picture.path):
        return picture
    fits = picture.path.stat().st_size <= limits.PICTURE_BYTES  # a picture's file is read whole
    return replace(picture, size=lambda: None, is_clip=True, is_still=fits)


def find_input_files(path: Path, output: Path, suffixes: Collection[str], noun: str) -> Inputs:
    """Sources whose content is their path. Earlier results, in an `output` within the input, are left out."""
    require(is_on_hub(path) or os.path.exists(path), f"The input {path} does not exist.")  # noqa: PTH110 - never raises
    root = local_path(str(path))
    if root.is_file():
        return Inputs([Source(root.name, str(root), root, root)], noun)
    unreadable: list[str] = []
    found = find_files(root, suffixes, on_error=lambda entry, reason: unreadable.append(f"{entry}: {reason}"))
    names = [file.relative_to(root) for file in found]
    real_root, real_output = (Path(os.path.realpath(folder)) for folder in (root, output))
    if real_root in real_output.parents:
        names = [name for name in names if real_output.relative_to(real_root) not in name.parents]
    require(names, "\n  ".join([f"There are no {noun} in {root}.", *unreadable]))
    files = {name.as_posix(): root / name for name in names}
    return Inputs([Source(name, str(file), file, file) for name, file in files.items()], noun, unreadable)


def _pictures(files: Iterable[ImageFile]) -> list[Source]:
    return [
        Source(file.name, file.location, file, file.source if isinstance(file.source, Path) else None, file.peek_size)
        for file in files
    ]


def _table_pictures(source: str, columns: Sequence[str]) -> list[ImageFile]:
    """The `image` column. Where there are several splits, each gets a folder."""
    tables = read_tables(source, columns)
    return [
        ImageFile(_safe_name(f"{split}/{picture.name}" if len(tables) > 1 else picture.name), picture.source)
        for split, table in tables.items()
        for picture in table.images("image")
    ]


def _safe_name(name: str) -> str:
    """A name from a table as a relative path that leads nowhere above its folder."""
    parts = name.replace("\\", "/").replace(":", "_").replace("\0", "_").split("/")
    kept = [os.fsencode(part)[-_MAX_TABLE_NAME:].decode(errors="ignore") for part in parts if part.strip(". ")]
    return "/".join(kept) or "picture"
