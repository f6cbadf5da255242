"""What a format's reader is given, and what it declares."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Literal
from xml.etree.ElementTree import Element

from accelvision_common.data.annotations.parsing import load_json, load_xml
from accelvision_common.data.annotations.records import AnnotatedImage, Annotation, AnnotationSet
from accelvision_common.data.files import find_files, skipped_line
from accelvision_common.data.findings import Findings
from accelvision_common.data.layouts import ambiguous
from accelvision_common.data.pairing import Pairing, pair_by_name, pair_files, split_words
from accelvision_common.data.paths import Missing, PathResolver
from accelvision_common.data.splits.names import UNSPLIT, assign_splits
from accelvision_common.errors import UserError
from accelvision_common.media.images import BadSample, ImageFile

Wanted = Literal["regions", "keypoints"]

_LABEL_FOLDER = re.compile(r"annotations?|anns?|labels?|jsons?", re.IGNORECASE)


class Folder:
    """The annotation files of one source, and the images that they describe.

    `path` is --data or --annotations: a folder or one file. `images` is --images, if the parts are named.
    """

    def __init__(self, path: Path, wanted: Wanted = "regions", images: Path | None = None) -> None:
        self.path, self.wanted, self.is_named = path, wanted, images is not None
        folder = path if path.is_dir() else path.parent
        # The images of an annotations/ folder lie beside it.
        is_inner = not images and _LABEL_FOLDER.fullmatch(folder.absolute().name) and not find_files(folder)
        self.label_root = Path(os.path.normpath(folder / "..")) if is_inner else folder
        self.root = images or self.label_root
        self.resolver = PathResolver(self.root, confined=self.is_named)
        self.damaged: dict[Path, BadSample] = {}
        """The JSON and XML files that cannot be parsed."""
        self.load = lru_cache(maxsize=8)(_load)
        self._files: dict[tuple[str, ...], list[Path]] = {}
        self._keys: dict[Path, set[str]] = {}

    @cached_property
    def pictures(self) -> list[Path]:
        return find_files(self.root)

    def files(self, *suffixes: str) -> list[Path]:
        if suffixes not in self._files:
            given = self.label_root / os.path.relpath(self.path, self.label_root)
            found = find_files(given, suffixes) if given.is_dir() else [given]
            self._files[suffixes] = [file for file in found if file.suffix.lower() in suffixes]
        return list(self._files[suffixes])

    def keys(self, file: Path) -> set[str]:
        """What tells a document's format. In JSON, its keys, and `*/KEY` for those of its first value. In XML, the
        root's tag, and `ROOT/TAG` for its children. A damaged file has none."""
        if file not in self._keys:
            try:
                self._keys[file] = _keys_of(self.load(file))
            except BadSample as error:
                self._keys[file], self.damaged[file] = set(), error
        return self._keys[file]

    def documents(self, files: Iterable[Path], *keys: str) -> dict[Path, Any]:
        """The parsed files that have all of `keys`. Beside those, a damaged file is an error: it may hold a split."""
        found = {file: self.load(file) if self.keys(file) >= set(keys) else None for file in files}
        documents = {file: document for file, document in found.items() if document is not None}
        places = {part for file in documents for part in (file.parent, file.name)}
        if damaged := [file for file in found if file in self.damaged and places & {file.parent, file.name}]:
            raise UserError(f"{self.damaged[damaged[0]]}. Fix it, or move it out of the data.")
        return documents

    def split(self, file: Path, by_name: bool = False) -> str:
        """The split that a file's path mentions, by which `PathResolver` chooses among images of one name."""
        named = split_words([file.stem]) if by_name else None
        named = named or split_words(Path(os.path.relpath(file, self.label_root)).parts[:-1])
        return min(named) if len(named) == 1 else UNSPLIT

    def listed(self, file: Path, names: Sequence[str], *starts: Path) -> list[ImageFile]:
        """The images that `file` names, by paths that start at `starts`, beside it, or at the root."""
        return self.resolver.images(names, *starts, file.parent, split=self.split(file, by_name=True))

    def pair(self, labels: Sequence[Path]) -> Pairing:
        if self.is_named:
            return pair_files(self.root, self.pictures, self.label_root, labels)
        return pair_by_name(self.root, self.pictures, labels)

    def from_lists(
        self,
        found: AnnotationSet,
        lists: dict[Path, list[AnnotatedImage]],
        declared: Mapping[Path, Collection[str]] | None = None,
    ) -> AnnotationSet:
        """Complete `found` with the images of files that each describe many."""
        by_name = assign_splits(lists, self.label_root, strict=False)
        in_splits = {one.image.source for file in lists if by_name[file] != UNSPLIT for one in lists[file]}
        entries = []
        for file, images in lists.items():  # a file of all images often lies beside the splits that were made of it
            is_split = by_name[file] != UNSPLIT or self.split(file, by_name=True) != UNSPLIT
            own = [one for one in images if is_split or one.image.source not in in_splits]
            if len(own) < len(images):
                found.warnings.append(
                    f"{file}: {len(images) - len(own)} of its images are skipped, as splits have them"
                )
            entries += [(file, one) for one in own]
        found = self.with_splits(found, entries)
        files = {file for (file, _), one in zip(entries, found.images, strict=True) if one.split != "test"}
        if declared and files:  # the names of each file's categories; those that only test files have are dropped
            names = {name for file in files for name in declared[file]}
            found = replace(found, categories=tuple(one for one in found.categories if one.name in names))
        owners: dict[tuple[str, object], Path] = {}
        for (file, _), one in zip(entries, found.images, strict=True):
            owner = owners.setdefault((one.split, one.image.source), file)
            if owner != file and isinstance(one.image.source, Path):
                choices = {path.name: self.flags([path]) for path in (owner, file)}
                raise ambiguous(f"{owner} and {file} both label {one.image.name}.", choices)
        return replace(found, sources=list(dict.fromkeys(file for file, _ in entries)), used=lists.keys())

    def one_file_each(
        self,
        format_name: str,
        labels: Sequence[Path],
        read: Callable[[Path], Annotation],
        image_of: Callable[[Path], ImageFile],
    ) -> tuple[AnnotationSet, list[tuple[Path, AnnotatedImage]]]:
        """The arguments of `with_splits`, for formats with a file for each image.

        A file belongs to the image that it is named after, or else to the one that `image_of` finds in it. The name
        comes first, because the path inside is stale once both files have been renamed.
        """
        folders = {file.parent for file in labels}
        damaged = [file for file in self.damaged if file.parent in folders and file.suffix == labels[0].suffix]
        labels = sorted([*labels, *damaged], key=Path.as_posix)
        pairing = pair_by_name(self.root, self.pictures, labels, label_root=self.label_root if self.is_named else None)
        files = {self.resolver.image(image): own for image, own in pairing.candidates.items() if own}
        skipped = defaultdict(list)
        for label in pairing.orphans:
            try:
                if files.setdefault(image_of(label), [label]) != [label]:
                    skipped["the image has another annotation file"].append(label)
            except BadSample:
                skipped["it cannot be parsed" if label in damaged else "the image is missing"].append(label)
        if self.is_named and self.path.is_dir() and not files:  # then a leading id may pair them
            files = {self.resolver.image(image): own for image, own in self.pair(labels).candidates.items() if own}
            skipped = defaultdict(list, {"the image is missing": sorted(set(labels).difference(*files.values()))})
        warnings = [skipped_line(paths, reason) for reason, paths in skipped.items() if paths]
        source = Path(os.path.commonpath(folders)) if self.path.is_dir() else self.path
        found = AnnotationSet(format_name, [], warnings=warnings, sources=[source], used=labels)
        return found, [
            (own[0].parent, AnnotatedImage(one, partial(_read_only, read, one, own))) for one, own in files.items()
        ]

    def with_splits(self, found: AnnotationSet, entries: Sequence[tuple[Path, AnnotatedImage]]) -> AnnotationSet:
        """Complete `found` with these images, each given with its annotation file or its folder of labels.

        An image whose format states no split takes it from the name of that file or folder, or else of its own folder.
        """
        origins = {origin for origin, one in entries if one.split == UNSPLIT}
        by_origin = assign_splits(origins, self.label_root, findings := Findings(), strict=False)
        images = [replace(one, split=by_origin[origin]) if one.split == UNSPLIT else one for origin, one in entries]
        sources = ((one.image.source, one.split) for one in images)
        folders = {source: source.parent for source, split in sources if split == UNSPLIT and isinstance(source, Path)}
        by_folder = assign_splits(set(folders.values()), self.root, findings)
        for index, one in enumerate(images):
            if one.split == UNSPLIT and isinstance(source := one.image.source, Path):
                images[index] = replace(one, split=by_folder[folders[source]])
        if any(one.split == UNSPLIT for one in images):
            assign_splits(origins, self.label_root)  # refuses a sibling of a named split
        used = {os.path.normpath(one.image.location) for one in images}
        others = self.pictures if self.path.is_dir() or self.is_named else []
        unlabelled = [image for image in others if os.path.normpath(image) not in used]
        return replace(found, images=images, unlabelled=unlabelled, readings=found.readings | findings.readings)

    def flags(self, annotations: Collection[Path]) -> list[str | Path]:
        """The arguments that name these annotations with this folder's images."""
        return ["--images", *[self.root] * len(annotations), "--annotations", *annotations]

    def named_image(self, file: Path, written: str) -> Path | Missing:
        """The image that the annotation of a single image names."""
        return self.resolver.resolve([written], file.parent, split=self.split(file))[0]


def _load(file: Path) -> Any:
    return load_xml(file) if file.suffix.lower() == ".xml" else load_json(file)


def _keys_of(document: object) -> set[str]:
    if isinstance(document, Element):
        return {document.tag, *(f"{document.tag}/{child.tag}" for child in document)}
    if not isinstance(document, dict):
        return set()
    first = next(iter(document.values()), None)
    return {*document, *(f"*/{key}" for key in (first if isinstance(first, dict) else ()))}


def _read_only(read: Callable[[Path], Annotation], image: ImageFile, files: Sequence[Path]) -> Annotation:
    if len(files) > 1:
        raise BadSample(f"{image.location}: has several annotations ({', '.join(map(str, files))}). Keep one")
    return read(files[0])


@dataclass(frozen=True)
class Format:
    """Each module of `formats` has one, as `FORMAT`."""

    name: str
    layout: str
    """What its files are, for the message about data in no known format."""
    find: Callable[[Folder], AnnotationSet | None]
    """None if the folder has no file of this format. It raises `UserError` if it has some that cannot be used."""
    rank: int
    """Its place in lists of formats."""
