"""Finding the files that a list or an annotation names, perhaps by the paths of another machine."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from accelvision_common.data.files import IMAGE_SUFFIXES, find_files
from accelvision_common.data.images import BadSample, ImageFile
from accelvision_common.data.pairing import split_of

_Parts = tuple[str, ...]


@dataclass(frozen=True)
class Missing:
    """Stands for a listed file that was not found. As an `ImageFile`'s source, it raises when that is read."""

    written: str
    reason: str

    def __call__(self) -> bytes:
        raise BadSample(f"{self.written}: {self.reason}")

    def __str__(self) -> str:
        return self.written


class PathResolver:
    """Tries a path as written, from each of `starts` and from `root`; then its longest tail that is unique in `root`.

    A file that only has the same name is never taken: not one of several, one of another split, or one that another
    listed path means.
    """

    def __init__(self, root: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> None:
        self.root, self._suffixes = root, suffixes

    def resolve(self, paths: Sequence[str], *starts: Path, split: str = "unsplit") -> list[Path | Missing]:
        """Give all the paths of one list at once, since namesakes show by comparison. `split` is the list's own."""
        exact = {path: file for path in paths if (file := self._as_written(path, starts))}
        moved = {path: self._by_tail(path, split) for path in dict.fromkeys(paths) if path not in exact}
        found: dict[str, Path | Missing] = {**exact, **moved}
        if moved:
            found |= self._namesakes(found, moved, split)
        return [found[path] for path in paths]

    def images(self, paths: Sequence[str], *starts: Path, split: str = "unsplit") -> list[ImageFile]:
        """`resolve`, for pictures. One that was not found raises `BadSample` when it is read."""
        return [self.image(file) for file in self.resolve(paths, *starts, split=split)]

    def image(self, file: Path | Missing) -> ImageFile:
        if isinstance(file, Missing):
            return ImageFile(file.written.replace("\\", "/"), file)
        name = Path(os.path.relpath(file, self.root))
        return ImageFile(file.name if ".." in name.parts else name.as_posix(), file)

    def _as_written(self, path: str, starts: Sequence[Path]) -> Path | None:
        spellings = dict.fromkeys([path, path.strip().replace("\\", "/")])
        places = (start / spelling for start in (*starts, self.root) for spelling in spellings)
        return next(filter(os.path.isfile, places), None)  # which, unlike Path.is_file, never raises

    def _by_tail(self, path: str, split: str) -> Path | Missing:
        parts = _parts(path)
        candidates = self._files.get(parts[-1], {}) if parts else {}
        shared = {file: _shared_tail(parts, own) for file, own in candidates.items()}
        longest = max(shared.values(), default=0)
        best = [file for file, length in shared.items() if length == longest]
        if not best:
            return Missing(path, f"there is no such file, and none of that name in {self.root}")
        if len(best) > 1 and split != "unsplit":
            best = [file for file in best if self._split(file) == split] or best
        if len(best) > 1:
            return Missing(path, f"could be {best[0]} or {best[1]}. List it with its folder")
        # Its folder is here without it, or it belongs to another split.
        has_folder = longest < len(parts) and parts[-longest - 1 : -1] in self._folder_tails
        splits = {split_of(parts[-longest - 1 : -1]), self._split(best[0])} - {"unsplit"}
        return _namesake(path, best[0]) if has_folder or (longest < len(parts) and len(splits) > 1) else best[0]

    def _namesakes(self, found: dict[str, Path | Missing], moved: Collection[str], split: str) -> dict[str, Missing]:
        """The matches by tail that the rest of the list speaks against."""
        files = {path: file for path, file in found.items() if isinstance(file, Path)}
        claims: dict[Path, list[_Parts]] = defaultdict(list)
        for path, file in files.items():
            claims[file].append(_parts(path))
        named = {file.parent for path, file in files.items() if _shared_tail(_parts(path), _parts(str(file))) > 1}
        has_own_folder = split != "unsplit" and any(self._split(file) == split for file in files.values())

        def is_namesake(parts: _Parts, file: Path) -> bool:
            own = _parts(str(file.absolute()))
            length = _shared_tail(parts, own)
            rivals = (other for other in claims[file] if _shared_tail(other, parts) < min(len(other), len(parts)))
            return (
                any(_shared_tail(other, own) >= length == 1 for other in rivals)
                or (length == 1 < len(parts) and file.parent in named and file.parent != self.root)
                or (length == 1 and has_own_folder and self._split(file) not in (split, "unsplit"))
            )

        doubted = (path for path in moved if path in files and is_namesake(_parts(path), files[path]))
        return {path: _namesake(path, files[path]) for path in doubted}

    def _split(self, file: Path) -> str:
        return split_of(file.relative_to(self.root).parts[:-1]) if file.is_relative_to(self.root) else "unsplit"

    @cached_property
    def _files(self) -> dict[str, dict[Path, _Parts]]:
        """By name. The folder is searched only once a path is not found as written."""
        files: dict[str, dict[Path, _Parts]] = defaultdict(dict)
        try:
            found = find_files(self.root, self._suffixes)
        except OSError:
            found = []
        for file in found:
            parts = _parts(str(file.absolute()))
            files[parts[-1]][file] = parts
        return files

    @cached_property
    def _folder_tails(self) -> set[_Parts]:
        """Of the folders below the root."""
        folders = {file.parent for files in self._files.values() for file in files}
        below = (_parts(str(folder.relative_to(self.root))) for folder in folders)
        return {parts[start:] for parts in below for start in range(len(parts))}


def _namesake(path: str, file: Path) -> Missing:
    return Missing(path, f"there is no such file. {file} has its name, but may be another. Correct the path")


def _parts(path: str) -> _Parts:
    """As Windows and macOS compare them: in any letter case, and however accents are composed."""
    text = unicodedata.normalize("NFC", path.strip().replace("\\", "/")).casefold()
    return tuple(part for part in PurePosixPath(text).parts if part.strip("/") not in ("", ".."))


def _shared_tail(first: _Parts, second: _Parts) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return next((index for index, (a, b) in enumerate(pairs) if a != b), min(len(first), len(second)))
