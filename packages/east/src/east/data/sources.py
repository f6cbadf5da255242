"""Finding the pictures of each split and their annotations, in folders or in tables."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from accelvision_common.data.annotations import AnnotatedImage, AnnotationSet, Frame, find_annotations, known_formats
from accelvision_common.data.annotations.folder import Folder
from accelvision_common.data.check import Findings
from accelvision_common.data.files import find_files
from accelvision_common.data.images import BadSample, ImageFile
from accelvision_common.data.layouts import unknown_layout
from accelvision_common.data.pairing import pair_by_name, split_of
from accelvision_common.data.splits import SPELLINGS, UNSPLIT
from accelvision_common.data.tables import Table
from east.data.annotations import Annotation, from_outlines, from_shapes, is_dont_care, outline
from east.data.formats import Reader
from east.data.pages import Entry
from east.data.version1 import Version1Reader

_PREPROCESSED = re.compile(r"_3T\d+(\.txt)?$")  # what the original's preprocessing leaves beside the data
_LAYOUTS = {
    "ICDAR, Total-Text or CTW1500": "NAME.txt for each picture NAME.jpg, beside it or in a twin folder such as gt",
    "MSRA-TD500": "NAME.gt for each picture",
    "PaddleOCR": "Label.txt, with a picture and its boxes on each line",
}
_NAMED = 10  # annotations without a picture

Splits = dict[str, list[Entry | BadSample]]


def find_splits(path: Path, findings: Findings, data_version: int) -> Splits:
    reader = (Version1Reader if data_version == 1 else Reader)(Folder(path))
    splits, warnings = _from_files(path, reader)
    if data_version > 1:
        entries = [entry for split in splits.values() for entry in split]
        is_covered = 2 * sum(isinstance(entry, Entry) for entry in entries) > len(entries)
        # YOLO's files pair up as ICDAR's do. The other formats are tried only where pictures are left over.
        without = [one.name for one in known_formats() if one.name != "YOLO"] if is_covered else ["LabelMe"]
        if found := find_annotations(path, without=without):
            splits, warnings = _from_export(found)
    if not any(isinstance(entry, Entry) for split in splits.values() for entry in split):
        raise unknown_layout(path, "text detection data", _LAYOUTS | {one.name: one.layout for one in known_formats()})
    findings.warnings += warnings
    return splits


def _from_export(found: AnnotationSet) -> tuple[Splits, list[str]]:
    def read(image: AnnotatedImage, frame: Frame) -> Annotation:
        return from_shapes(image.read(), found.format, frame)

    warnings = list(found.warnings)
    if found.unlabelled:
        warnings.append(_skipped(found.unlabelled, "have no annotation"))
    if len(names := [one.name for one in found.categories if not is_dont_care(one.name)]) > 1:
        warnings.append(f"all {len(names)} classes count as text: {', '.join(names[:_NAMED])}")
    parts = found.splits().items()
    return {split: [Entry(one.image, partial(read, one)) for one in images] for split, images in parts}, warnings


def _from_files(path: Path, reader: Reader) -> tuple[Splits, list[str]]:
    """Annotations that are named after their pictures, name them inside, or list them."""
    root = reader.folder.root
    pictures, notes = (
        [file for file in files if not any(map(_PREPROCESSED.search, file.relative_to(root).parts))]
        for files in (_without_masks(find_files(path)) if path.is_dir() else [], reader.files())
    )
    pairing = pair_by_name(root, pictures, notes, reader.affix)
    splits, orphans, has_lists = _naming_their_pictures(pairing.orphans, reader)
    listed = {os.path.realpath(entry.file.location) for entries in splits.values() for entry in entries}
    found: Splits = {split: list(entries) for split, entries in splits.items() if entries}
    unlisted = []
    for picture, own in pairing.candidates.items():
        if listed and os.path.realpath(picture) in listed:
            continue
        if has_lists and not own:  # a labelling tool lists only the pictures that were confirmed
            unlisted.append(picture)
            continue
        name = picture.relative_to(root)
        entry = _paired(ImageFile(name.as_posix(), picture), own, reader)
        found.setdefault(split_of(name.parts[:-1]), []).append(entry)

    warnings = [f"{note}: no picture has this name" for note in orphans[:_NAMED]]
    if len(orphans) > _NAMED:
        warnings.append(f"{len(orphans) - _NAMED:,} more annotations have no picture")
    if unlisted:
        warnings.append(_skipped(unlisted, "are in no label list"))
    return found, warnings


def _naming_their_pictures(notes: Sequence[Path], reader: Reader) -> tuple[dict[str, list[Entry]], list[Path], bool]:
    """The entries of lists and of LabelMe files; the files that are neither; and whether there is a list."""
    splits: dict[str, list[Entry]] = defaultdict(list)
    folder, orphans, has_lists = reader.folder, [], False
    for note in notes:
        split = split_of(note.relative_to(folder.root).with_suffix("").parts)
        entries = splits[split if folder.path.is_dir() else UNSPLIT]
        if text := reader.list_text(note):
            entries += reader.from_list(note, text)
            has_lists = True
        elif file := reader.picture_of(note):
            entries.append(Entry(file, partial(reader.read, note)))
        else:
            orphans.append(note)
    if not isinstance(reader, Version1Reader):  # a list of all pictures often lies beside the splits made of it
        taken = {os.path.realpath(one.file.location) for split in SPELLINGS for one in splits[split]}
        splits[UNSPLIT] = [one for one in splits[UNSPLIT] if os.path.realpath(one.file.location) not in taken]
    return splits, orphans, has_lists


def _without_masks(pictures: Sequence[Path]) -> list[Path]:
    stems = Counter(picture.stem for picture in pictures)
    return [one for one in pictures if stems[one.stem] == 1 or one.parent.name.lower() not in ("mask", "masks")]


def _paired(file: ImageFile, notes: Sequence[Path], reader: Reader) -> Entry | BadSample:
    # Downloads come with the same labels twice: as .txt and as .mat or .csv, and CTW1500's also as text_label_circum.
    first_choice = [
        one for one in notes if one.suffix.lower() in Version1Reader.suffixes and "_circum" not in one.parent.name
    ]
    match first_choice or notes:
        case [note]:
            return Entry(file, partial(reader.read, note))
        case []:
            return BadSample(
                f"{file.location}: has no annotation of its own, such as gt_{Path(file.name).stem}.txt. "
                "A picture without text takes an empty file"
            )
    return BadSample(f"{file.location}: has several annotations ({', '.join(map(str, notes))}). Keep one")


def _skipped(pictures: Sequence[Path], reason: str) -> str:
    return f"{len(pictures):,} pictures, such as {pictures[0]}, {reason}, and are skipped"


def from_table(table: Table, data_version: int) -> list[Entry]:
    """Columns: image; quads, a list of outlines; and perhaps texts and ignored, lists of the same length.

    An `upright` that is false says that the row's coordinates ignore its picture's EXIF rotation.
    """

    def read(place: str, quads: Any, texts: Any, ignored: Any, upright: Any, frame: Frame) -> Annotation:
        if not isinstance(quads, list):
            raise BadSample(f"{place}: holds no list of quads. A picture without text takes an empty list")
        texts, ignored = ([None] * len(quads) if values is None else values for values in (texts, ignored))
        if not all(isinstance(values, list) and len(values) == len(quads) for values in (texts, ignored)):
            raise BadSample(f"{place}: texts and ignored need one entry for each of the {len(quads)} quads")
        marks = (bool(mark) or is_dont_care(text) for text, mark in zip(texts, ignored, strict=True))
        outlines = [outline(*entry, place) for entry in zip(quads, marks, strict=True)]
        if upright is None and data_version > 1:
            return from_outlines(outlines, "table", frame)
        return Annotation(outlines, "table", upright=upright is not False)

    table.require_columns("image", "quads")
    names = ("quads", "texts", "ignored", "upright")
    columns = [table.values(name) if name in table.columns else [None] * len(table) for name in names]
    return [
        Entry(file, partial(read, f"{table.location}, row {row}", *values))
        for row, (file, *values) in enumerate(zip(table.images("image"), *columns, strict=True), 1)
    ]
