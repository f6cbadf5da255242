"""Finds the files that a list or an annotation names, even by another machine's paths or by URLs."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import parse_qs, unquote

from accelvision_common.data.files import IMAGE_SUFFIXES, find_files
from accelvision_common.data.pairing import split_words
from accelvision_common.media.images import BadSample, ImageFile

_Parts = tuple[str, ...]


@dataclass(frozen=True)
class Missing:
    """A listed file that was not found. As the source of an `ImageFile`, it raises `BadSample` when that is read."""

    written: str
    reason: str

    def __call__(self) -> bytes:
        raise BadSample(f"{self.written}: {self.reason}")

    def __str__(self) -> str:
        return self.written


class PathResolver:
    """Tries a path as written, from each of `starts` and from `root`, and then by its unique tail below `root`.

    A URL stands for the local file that its path names, and is never fetched. With `confined`, only files below
    `root` are accepted.
    """

    def __init__(self, root: Path, suffixes: Collection[str] = IMAGE_SUFFIXES, confined: bool = False) -> None:
        self.root, self._suffixes, self._confined = root, suffixes, confined

    def resolve(self, paths: Sequence[str], *starts: Path, split: str = "unsplit") -> list[Path | Missing]:
        """Pass all paths of one list together, because no two may share a file.

        The last of `starts` is the list's own folder, and `split` is the list's split.
        """
        exact = {path: file for path in paths if (file := self._as_written(path, starts))}
        tails = {path: self._by_tail(path) for path in paths if path not in exact}
        if not tails:
            return [exact[path] for path in paths]
        matches = [*((_parts(path), [file]) for path, file in exact.items()), *tails.values()]
        # If the list's split has a folder here, files in the folders of other splits are not its own.
        has_folder = any(split in self._splits(file) for _, files in matches for file in files)
        # Likewise, the nearest folder around the list that has any of its files excludes the folders beside it.
        around = (folder for start in starts[-1:] for folder in (start, *start.parents) if self.root in folder.parents)
        home = next((at for at in around if any(at in file.parents for _, files in matches for file in files)), None)
        claims, named_folders = defaultdict(set), set()
        for parts, file in ((parts, files[0]) for parts, files in matches if len(files) == 1):
            claims[file].add(parts)
            if file.parent != self.root and parts[-2:-1] == _parts(file.parent.name):
                named_folders.add(file.parent)

        def choose(path: str, parts: _Parts, files: list[Path]) -> Path | Missing:
            if not files:
                hint = "; URLs are not downloaded" if "://" in path else ""
                return Missing(path, f"there is no such file, and none of that name in {self.root}{hint}")
            near = [file for file in files if not home or home in file.parents or self._is_spelt_out(file, parts)]
            own = [file for file in near if not has_folder or split in self._splits(file)]
            own = own or [file for file in near if not self._splits(file)]
            if len(own) > 1:
                return Missing(path, f"could be {own[0]} or {own[1]}. List it with its folder, or use --images")
            if own and not self._is_another_file(parts, own[0], claims[own[0]], own[0].parent in named_folders):
                return own[0]
            return Missing(path, f"there is no such file, and {files[0]} may be a different one. Correct the path")

        return [exact.get(path) or choose(path, *tails[path]) for path in paths]

    def images(self, paths: Sequence[str], *starts: Path, split: str = "unsplit") -> list[ImageFile]:
        """Like `resolve`. An image that was not found raises `BadSample` when it is read."""
        return [self.image(file) for file in self.resolve(paths, *starts, split=split)]

    def image(self, file: Path | Missing) -> ImageFile:
        if isinstance(file, Missing):
            return ImageFile(file.written.replace("\\", "/"), file)
        name = Path(os.path.relpath(file, self.root))
        return ImageFile(file.name if ".." in name.parts else name.as_posix(), file)

    def _as_written(self, path: str, starts: Sequence[Path]) -> Path | None:
        places = (start / spelling for spelling in _spellings(path) for start in (*starts, self.root))
        allowed = (file for file in places if not self._confined or os.path.relpath(file, self.root)[:2] != "..")
        return next(filter(os.path.isfile, allowed), None)  # unlike Path.is_file, this never raises

    def _by_tail(self, path: str) -> tuple[_Parts, list[Path]]:
        """The parts of the path, and the files that share its longest tail."""
        for parts in map(_parts, _spellings(path)):
            for start in range(len(parts)):
                if files := self._tails.get(parts[start:]):
                    return parts, files
        return (), []

    def _is_another_file(self, parts: _Parts, file: Path, claims: Collection[_Parts], folder_is_named: bool) -> bool:
        """Whether `file` only shares the name of the path `parts`. `claims` are all listed paths that end like it."""
        own = _parts(str(file.absolute()))
        length = _shared_tail(parts, own)
        rivals = (other for other in claims if _shared_tail(other, parts) < min(len(other), len(parts)))
        folders = parts[-length - 1 : -1]
        written, actual = split_words(folders), self._splits(file)
        return length < len(parts) and (
            any(_shared_tail(other, own) >= length for other in rivals)  # another path fits the file as well
            or (*folders, "") in self._tails  # the path's own folder is here, without the file
            or (length == 1 and folder_is_named)  # the list has another name for the file's folder
            or bool(written and actual and written.isdisjoint(actual))  # the file is in another split
        )

    def _is_spelt_out(self, file: Path, parts: _Parts) -> bool:
        below = _parts(str(file.relative_to(self.root)))
        return parts[-len(below) :] == below

    def _splits(self, file: Path) -> frozenset[str]:
        return split_words(file.relative_to(self.root).parts[:-1] if file.is_relative_to(self.root) else ())

    @cached_property
    def _tails(self) -> dict[_Parts, list[Path]]:
        """The files by each tail of their paths. The tails of their folders are keys too, ending in an empty name."""
        tails: dict[_Parts, list[Path]] = {}
        for file in find_files(self.root, self._suffixes):
            parts = _parts(f"{self.root.absolute().name}/{file.relative_to(self.root)}")
            for start in range(len(parts)):
                tails.setdefault(parts[start:], []).append(file)
                tails.setdefault((*parts[start + 1 : -1], ""), [])
        return tails


def _spellings(path: str) -> Iterator[str]:
    """The path as written, with forward slashes, and then as a URL: without host, query and percent-encoding."""
    plain = path.strip().replace("\\", "/")
    yield from dict.fromkeys([path, plain])
    location, _, query = plain.partition("#")[0].partition("?")
    location = re.sub(r"^file://[^/]*|^\w{2,}://[^/]*/", "", location)
    fields = parse_qs(query)  # Label Studio names local files in the query
    decoded = (fields.get("d") or fields.get("filepath") or [unquote(location)])[0]
    # Label Studio puts a random prefix before an upload's name. As a folder name, it keeps two uploads distinct.
    original = re.sub(r"(upload/(?:\d+/)?[0-9a-f]{8})-", r"\1/", decoded)
    yield from (spelling for spelling in dict.fromkeys([decoded, location, original]) if spelling != plain)


def _parts(path: str) -> _Parts:
    """The names in a path, normalised for letter case and accents as on Windows and macOS."""
    text = unicodedata.normalize("NFC", path.strip().replace("\\", "/")).casefold()
    return tuple(part for part in text.split("/") if part not in ("", ".", ".."))


def _shared_tail(first: _Parts, second: _Parts) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return next((index for index, (a, b) in enumerate(pairs) if a != b), min(len(first), len(second)))
