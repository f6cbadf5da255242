"""Finds the files that a list or an annotation names, perhaps by another machine's paths or by URLs."""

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
    `root` are taken.
    """

    def __init__(self, root: Path, suffixes: Collection[str] = IMAGE_SUFFIXES, confined: bool = False) -> None:
        self.root, self._suffixes, self._confined = root, suffixes, confined

    def resolve(self, paths: Sequence[str], *starts: Path, split: str = "unsplit") -> list[Path | Missing]:
        """Give all paths of one list at once, since they are compared. `split` is the split that the list is of."""
        found: dict[str, Path | Missing] = {path: file for path in paths if (file := self._as_written(path, starts))}
        tails = {path: self._by_tail(path) for path in paths if path not in found}
        if not tails:
            return [found[path] for path in paths]
        exact = {path: (_parts(path), [file]) for path, file in found.items() if isinstance(file, Path)}
        matches = (exact | tails).values()
        # If the list's split has a folder here, the files of other splits are not the list's.
        has_own_folder = any(split in self._splits(file) for _, files in matches for file in files)
        claims, named_folders = defaultdict(set), set()
        for parts, files in matches:
            if len(files) == 1:
                claims[files[0]].add(parts)
                named_folders |= {files[0].parent} if parts[-2:-1] == _parts(files[0].parent.name) != () else set()

        for path, (parts, files) in tails.items():
            own = [file for file in files if not has_own_folder or split in self._splits(file)]
            own = own or [file for file in files if not self._splits(file)]
            if not files:
                reason = f"there is no such file, and none of that name in {self.root}"
                found[path] = Missing(path, reason + ("; URLs are not downloaded" if "://" in path else ""))
            elif len(own) > 1:
                found[path] = Missing(path, f"could be {own[0]} or {own[1]}. List it with its folder, or use --images")
            elif not own or self._is_another_file(parts, own[0], claims[own[0]], own[0].parent in named_folders):
                found[path] = Missing(path, f"there is no such file, and {files[0]} may be another. Correct the path")
            else:
                found[path] = own[0]
        return [found[path] for path in paths]

    def images(self, paths: Sequence[str], *starts: Path, split: str = "unsplit") -> list[ImageFile]:
        """`resolve`, for images. One that was not found raises `BadSample` when it is read."""
        return [self.image(file) for file in self.resolve(paths, *starts, split=split)]

    def image(self, file: Path | Missing) -> ImageFile:
        if isinstance(file, Missing):
            return ImageFile(file.written.replace("\\", "/"), file)
        name = Path(os.path.relpath(file, self.root))
        return ImageFile(file.name if ".." in name.parts else name.as_posix(), file)

    def _as_written(self, path: str, starts: Sequence[Path]) -> Path | None:
        places = (start / spelling for spelling in _spellings(path) for start in (*starts, self.root))
        files = filter(os.path.isfile, places)  # which, unlike Path.is_file, never raises
        return next(
            (file for file in files if not self._confined or os.path.relpath(file, self.root)[:2] != ".."), None
        )

    def _by_tail(self, path: str) -> tuple[_Parts, list[Path]]:
        """The parts of the path, and the files that share its longest tail."""
        for parts in map(_parts, _spellings(path)):
            for start in range(len(parts)):
                if files := self._tails.get(parts[start:]):
                    return parts, files
        return (), []

    def _is_another_file(self, parts: _Parts, file: Path, claims: Collection[_Parts], folder_is_named: bool) -> bool:
        """Whether the folders that the path gives, or the rest of the list, show that `file` only shares its name."""
        own = _parts(str(file.absolute()))
        length = _shared_tail(parts, own)
        if length == len(parts):
            return False
        rivals = (other for other in claims if _shared_tail(other, parts) < min(len(other), len(parts)))
        written, actual = split_words(parts[-length - 1 : -1]), self._splits(file)
        return (
            any(_shared_tail(other, own) >= length for other in rivals)
            or parts[-length - 1 : -1] in self._folder_tails
            or (length == 1 and folder_is_named and file.parent != self.root)
            or bool(written and actual and written.isdisjoint(actual))
        )

    def _splits(self, file: Path) -> frozenset[str]:
        return split_words(file.relative_to(self.root).parts[:-1] if file.is_relative_to(self.root) else ())

    @cached_property
    def _files(self) -> list[Path]:
        """The folder is searched only once a path is not found as written."""
        return find_files(self.root, self._suffixes)

    @cached_property
    def _tails(self) -> dict[_Parts, list[Path]]:
        tails = defaultdict(list)
        for file in self._files:
            parts = _parts(f"{self.root.absolute().name}/{file.relative_to(self.root)}")
            for start in range(len(parts)):
                tails[parts[start:]].append(file)
        return tails

    @cached_property
    def _folder_tails(self) -> set[_Parts]:
        below = (_parts(str(folder.relative_to(self.root))) for folder in {file.parent for file in self._files})
        return {parts[start:] for parts in below for start in range(len(parts))}


def _spellings(path: str) -> Iterator[str]:
    """The path as written, with forward slashes, and then as a URL: without host, query and percent-encoding."""
    plain = path.strip().replace("\\", "/")
    yield from dict.fromkeys([path, plain])
    location, _, query = plain.partition("#")[0].partition("?")
    location = re.sub(r"^file://[^/]*|^\w{2,}://[^/]*/", "", location)
    fields = parse_qs(query)  # in which Label Studio names its local files
    decoded = (fields.get("d") or fields.get("filepath") or [unquote(location)])[0]
    # Label Studio puts a random prefix before an upload's name. As a folder, it still tells two uploads apart.
    original = re.sub(r"(upload/(?:\d+/)?[0-9a-f]{8})-", r"\1/", decoded)
    yield from (spelling for spelling in dict.fromkeys([decoded, location, original]) if spelling != plain)


def _parts(path: str) -> _Parts:
    """As Windows and macOS compare them: in any letter case, and however accents are composed."""
    text = unicodedata.normalize("NFC", path.strip().replace("\\", "/")).casefold()
    return tuple(part for part in text.split("/") if part not in ("", ".", ".."))


def _shared_tail(first: _Parts, second: _Parts) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return next((index for index, (a, b) in enumerate(pairs) if a != b), min(len(first), len(second)))
