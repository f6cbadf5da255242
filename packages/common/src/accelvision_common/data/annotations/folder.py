"""What a format's reader is given, and what it declares."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from accelvision_common.data.annotations.records import AnnotatedImage, Annotation, AnnotationSet
from accelvision_common.data.files import IMAGE_SUFFIXES, find_files
from accelvision_common.data.images import BadSample, ImageFile
from accelvision_common.data.pairing import pair_by_name, split_of
from accelvision_common.data.paths import PathResolver

Wanted = Literal["regions", "keypoints"]

_LABEL_FOLDER = re.compile(r"annotations?|anns?|labels?|jsons?", re.IGNORECASE)
_ENDS = 2**16  # bytes at each end of a file that are searched for its format's mark


class Folder:
    """The files that --data means: all below a folder, or one annotation file with the pictures around it."""

    def __init__(self, path: Path, wanted: Wanted = "regions", images: Path | None = None) -> None:
        self.path, self.wanted = path, wanted
        folder = path if path.is_dir() else path.parent
        # The pictures of an annotations/ folder lie beside it.
        is_inner = _LABEL_FOLDER.fullmatch(folder.absolute().name) and not find_files(folder)
        self.root = Path(os.path.normpath(folder / "..")) if is_inner else folder
        self.images, self.base = images, folder if images else self.root
        self.root = images or self.root
        self.resolver = PathResolver(self.root)
        self._files: dict[tuple[str, ...], list[Path]] = {}

    @cached_property
    def pictures(self) -> list[Path]:
        return find_files(self.root, IMAGE_SUFFIXES)

    def files(self, *suffixes: str, mark: bytes = b"") -> list[Path]:
        """Those with one of the suffixes, in whose beginning or end the pattern `mark` is found."""
        if suffixes not in self._files:
            given = self.base / os.path.relpath(self.path, self.base)
            found = find_files(given, suffixes) if given.is_dir() else [given]
            self._files[suffixes] = [file for file in found if file.suffix.lower() in suffixes]
        return [file for file in self._files[suffixes] if not mark or has_mark(file, mark)]

    def split(self, file: Path, by_name: bool = False) -> str:
        """As the folders that it lies in say or, for a file that describes many pictures, first its own name."""
        named = split_of([file.stem]) if by_name else "unsplit"
        return named if named != "unsplit" else split_of(Path(os.path.relpath(file, self.root)).parts[:-1])

    def one_file_each(
        self,
        format_name: str,
        labels: Sequence[Path],
        read: Callable[[Path], Annotation],
        picture_of: Callable[[Path], ImageFile],
    ) -> AnnotationSet:
        """For formats with a file to each picture. Those not named after a picture are asked for their `picture_of`.

        The name comes first because what a file says of its picture is stale once both have been renamed.
        """
        pairing = pair_by_name(self.root, self.pictures, labels, label_root=self.base)
        files = {self.resolver.image(picture): own for picture, own in pairing.candidates.items() if own}
        warnings = []
        for label in pairing.orphans:
            try:
                image = picture_of(label)
            except BadSample as error:
                warnings.append(f"{label} is skipped: no picture has its name ({error})")
                continue
            if image in files:
                warnings.append(f"{label} is skipped: its picture, {image.location}, has {files[image][0].name}")
            else:
                files[image] = [label]
        images = []
        for image, own in files.items():
            split = self.split(own[0])
            if split == "unsplit" and isinstance(image.source, Path):
                split = self.split(image.source)
            images.append(AnnotatedImage(image, partial(_read_only, read, image, own), split))
        return AnnotationSet(format_name, images, unlabelled=self.beside(files.keys()), warnings=warnings)

    def beside(self, labelled: Collection[ImageFile]) -> list[Path]:
        """The other pictures in the folders of these."""
        used = {image.source for image in labelled if isinstance(image.source, Path)}
        folders = {file.parent for file in used}
        others = (picture for picture in self.pictures if picture.parent in folders and picture not in used)
        return list(others) if self.path.is_dir() else []


def _read_only(read: Callable[[Path], Annotation], image: ImageFile, files: Sequence[Path]) -> Annotation:
    if len(files) > 1:
        raise BadSample(f"{image.location}: has several annotations ({', '.join(map(str, files))}). Keep one")
    return read(files[0])


def has_mark(path: Path, pattern: bytes) -> bool:
    """Whether `pattern` is found near the beginning or the end of a file."""
    return re.search(pattern, _ends(path)) is not None


def _ends(path: Path) -> bytes:
    """Without zero bytes, so that UTF-16 reads as ASCII. A file that cannot be read has no mark."""
    try:
        with path.open("rb") as file:
            head = file.read(_ENDS)
            file.seek(max(file.tell(), path.stat().st_size - _ENDS))
            return (head + file.read(_ENDS)).replace(b"\0", b"")
    except OSError:
        return b""


@dataclass(frozen=True)
class Format:
    """Each module of `formats` has one, as `FORMAT`."""

    name: str
    layout: str
    """What its files are, for the message about data that is in no known layout."""
    find: Callable[[Folder], AnnotationSet | None]
    """None if the folder has no file of this format. It raises `UserError` if it has, and they cannot be used."""
    rank: int
    """Where a folder holds several formats, the lowest is read. Those that can state splits come first."""
