"""Finding the pictures of each split and their annotations, in folders or in tables."""

import base64
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path, PurePosixPath
from typing import Any

from accelvision_common.data.check import Findings
from accelvision_common.data.files import IMAGE_SUFFIXES, find_files
from accelvision_common.data.images import BadSample, ImageFile
from accelvision_common.data.splits import UNSPLIT, split_named_in
from accelvision_common.data.tables import Table
from accelvision_common.errors import require
from east.data import annotations
from east.data.annotations import read_annotation
from east.data.pages import Annotation, Entry

_ANNOTATION_SUFFIXES = (".txt", ".json", ".gt")
# Words that tell a folder of pictures from its twin with the annotations.
_ROLES = re.compile(r"(?<![a-z])(images?|imgs?|pictures?|gts?|txts?|labels?|annotations?|anns?|jsons?)(?![a-z])")
_PREPROCESSED = re.compile(r"_3T\d+(\.txt)?$")  # what the original's preprocessing leaves beside the data
_PADDLE_LINE = re.compile(r"\s*([^\t\n]+?\.[A-Za-z]+)[\t ]+(\[\s*[{\]].*)")

Splits = dict[str, list[Entry]]


def find_splits(path: Path, findings: Findings) -> Splits:
    root = path if path.is_dir() else path.parent
    found = find_files(root, {*IMAGE_SUFFIXES, *_ANNOTATION_SUFFIXES}) if path.is_dir() else [path]
    files = [file for file in found if not any(map(_PREPROCESSED.search, file.relative_to(root).parts))]
    pictures = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    notes = [file for file in files if file.suffix.lower() in _ANNOTATION_SUFFIXES]
    pairs, unpaired = _pair(root, pictures, notes)

    splits: Splits = defaultdict(list)
    listed, has_lists = set(), False
    for note in unpaired:
        is_list = _is_paddle_list(note)
        entries = list(_from_paddle(note) if is_list else _from_labelme(note))
        for entry in entries:
            splits[_split_of(note.relative_to(root).with_suffix("").parts if path.is_dir() else ())].append(entry)
            listed.add(Path(entry.file.location).resolve())
        has_lists |= is_list
        if not entries and not is_list:
            findings.warnings.append(f"{note}: no picture has this name")
    unlisted = 0
    for picture in pictures:
        if listed and picture.resolve() in listed:
            continue
        if has_lists and not pairs[picture]:  # a labelling tool lists only the pictures that were confirmed
            unlisted += 1
            continue
        name = picture.relative_to(root)
        entry = Entry(ImageFile(name.as_posix(), picture), partial(_read_file, picture, pairs[picture]))
        splits[_split_of(name.parts[:-1])].append(entry)
    if unlisted:
        findings.warnings.append(f"{unlisted} pictures in {root} are in no label list, and are skipped")
    require(
        splits and notes and (path.is_dir() or not pictures),
        f"{path} holds no annotated pictures. Each picture NAME.jpg needs gt_NAME.txt, NAME.txt, NAME.json or "
        "NAME.gt, beside it or in another sub-folder of --data; or a line in a PaddleOCR Label.txt.",
    )
    return dict(splits)


def _split_of(parts: Sequence[str]) -> str:
    return split_named_in(parts, UNSPLIT)


def _pair(root: Path, pictures: Sequence[Path], notes: Sequence[Path]) -> tuple[dict[Path, list[Path]], list[Path]]:
    """The annotation files that could be each picture's, and those that are no picture's.

    Files are matched by name: first within twin folders, such as a/images and a/gt, then within a split.
    """

    def twin(file: Path) -> object:
        parts = (_ROLES.sub("", part.lower()).strip("_- ") for part in file.relative_to(root).parts[:-1])
        return tuple(part for part in parts if part)

    def split(file: Path) -> object:
        return _split_of(file.relative_to(root).parts[:-1])

    pairs: dict[Path, list[Path]] = {picture: [] for picture in pictures}
    places: list[Callable[[Path], object]] = [twin, split]
    for place in places:
        for name_of in (attrgetter("stem"), attrgetter("name")):  # a.txt, or a.jpg.txt
            waiting = defaultdict(list)
            for picture in pictures:
                if not pairs[picture]:
                    waiting[place(picture), name_of(picture).lower()].append(picture)
            left = []
            for note in notes:
                stem, where = note.stem.lower(), place(note)
                owners = waiting.get((where, stem)) or waiting.get((where, stem.removeprefix("gt_")), [])
                if len(owners) == 1:
                    pairs[owners[0]].append(note)
                else:
                    left.append(note)
            notes = left
    return pairs, list(notes)


def _read_file(picture: Path, notes: Sequence[Path]) -> Annotation:
    if not notes:
        raise BadSample(
            f"{picture}: has no annotation of its own, such as gt_{picture.stem}.txt. "
            "A picture without text takes an empty file"
        )
    if len(notes) > 1:
        raise BadSample(f"{picture}: has several annotations ({', '.join(map(str, notes))}). Keep one")
    note, text = notes[0], read_annotation(notes[0])
    if note.suffix.lower() == ".gt":
        return Annotation(annotations.parse_td500(text, note), "MSRA-TD500", upright=False)
    if note.suffix.lower() == ".json" and text.strip():
        outlines, others = annotations.parse_labelme(annotations.parse_json(text, note), note)
        return Annotation(outlines, "LabelMe", others)
    return Annotation(annotations.parse_lines(text, note), "ICDAR or MTWI")


def _is_paddle_list(note: Path) -> bool:
    if note.suffix.lower() != ".txt":
        return False
    try:
        return any(map(_PADDLE_LINE.match, read_annotation(note, is_list=True).split("\n", 8)))
    except BadSample:
        if note.name.lower() == "label.txt":
            raise
        return False


def _from_paddle(note: Path) -> Iterator[Entry]:
    def read(text: str, place: str) -> Annotation:
        if not text:
            raise BadSample(f"{place}: expected a picture's path, a tab, and a JSON list of boxes")
        return Annotation(annotations.parse_paddle(text, place), "PaddleOCR")

    for number, line in enumerate(read_annotation(note, is_list=True).split("\n"), 1):
        if line.strip():
            match = _PADDLE_LINE.match(line)
            name, boxes = match.groups() if match else (line.split("\t")[0], "")
            yield Entry(_picture_near(note, name), partial(read, boxes, f"{note}, line {number}"))


def _from_labelme(note: Path) -> Iterator[Entry]:
    """A LabelMe file that is not named after its picture, but points to it or embeds it."""
    if note.suffix.lower() != ".json":
        return
    try:
        document = annotations.parse_json(read_annotation(note), note)
    except BadSample:
        return
    if isinstance(document, dict) and "shapes" in document:
        file = _picture_near(note, str(document.get("imagePath")))
        if not Path(file.location).is_file() and document.get("imageData"):
            file = ImageFile(file.name, _Embedded(note))
        if isinstance(file.source, _Embedded) or Path(file.location).is_file():
            yield Entry(file, partial(_read_file, note, [note]))


def _picture_near(note: Path, written: str) -> ImageFile:
    """A path from an annotation: relative to its folder, or to the one above; else just the name, beside it."""
    name = PurePosixPath(written.strip().replace("\\", "/"))
    places = (note.parent / name, note.resolve().parent.parent / name, note.parent / name.name)
    return ImageFile(str(name), next((place for place in places if place.is_file()), places[0]))


@dataclass(frozen=True)
class _Embedded:
    note: Path

    def __call__(self) -> bytes:
        try:
            return base64.b64decode(annotations.parse_json(read_annotation(self.note), self.note)["imageData"])
        except (ValueError, TypeError):
            raise BadSample(f"{self}: not base64") from None

    def __str__(self) -> str:
        return f"{self.note}, imageData"


def from_table(table: Table) -> list[Entry]:
    """Columns: image; quads, a list of outlines; and perhaps texts and ignored, lists of the same length.

    An `upright` that is false says that the row's coordinates ignore its picture's EXIF rotation.
    """

    def read(place: str, quads: Any, texts: Any, ignored: Any, upright: Any) -> Annotation:
        if not isinstance(quads, list):
            raise BadSample(f"{place}: holds no list of quads. A picture without text takes an empty list")
        texts, ignored = ([None] * len(quads) if values is None else values for values in (texts, ignored))
        if not all(isinstance(values, list) and len(values) == len(quads) for values in (texts, ignored)):
            raise BadSample(f"{place}: texts and ignored need one entry for each of the {len(quads)} quads")
        marks = (bool(mark) or annotations.is_dont_care(text) for text, mark in zip(texts, ignored, strict=True))
        outlines = [annotations.outline(*entry, place) for entry in zip(quads, marks, strict=True)]
        return Annotation(outlines, "table", upright=upright is not False)

    table.require_columns("image", "quads")
    names = ("quads", "texts", "ignored", "upright")
    columns = [table.values(name) if name in table.columns else [None] * len(table) for name in names]
    return [
        Entry(file, partial(read, f"{table.location}, row {row}", *values))
        for row, (file, *values) in enumerate(zip(table.images("image"), *columns, strict=True), 1)
    ]
