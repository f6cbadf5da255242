"""Finds out which annotation format a folder or a file is in."""

import os
import pkgutil
from collections.abc import Collection
from functools import cache
from importlib import import_module
from pathlib import Path

from accelvision_common.data.annotations import formats
from accelvision_common.data.annotations.folder import Folder, Format, Wanted
from accelvision_common.data.annotations.records import AnnotationSet
from accelvision_common.data.files import mark_used, scanning
from accelvision_common.data.layouts import ambiguous
from accelvision_common.errors import UserError


@cache
def known_formats() -> tuple[Format, ...]:
    modules = (import_module(f"{formats.__name__}.{module.name}") for module in pkgutil.iter_modules(formats.__path__))
    return tuple(sorted((module.FORMAT for module in modules), key=lambda format_: format_.rank))


def find_annotations(
    path: Path, wanted: Wanted = "regions", without: Collection[str] = (), images: Path | None = None
) -> AnnotationSet | None:
    """The data set in a folder or an annotation file, or None if it is in no known format.

    For named parts, `path` is --annotations and `images` is --images. `wanted` chooses among files that label the
    same images, as COCO's instances and person_keypoints do. `without` names formats that are not to be tried.
    Call `report` on the result. Raises `UserError` if the data can be read in several ways.
    """
    folder, found, errors = Folder(path, wanted, images), [], []
    for format_ in known_formats():
        try:
            if format_.name not in without and (annotations := format_.find(folder)):
                found.append(annotations)
        except UserError as error:
            errors.append(error)
    found = [one for one in found if one.images] or found[:1]
    if len(found) > 1 and images:  # other formats within a named folder can be named by their own paths
        found = [one for one in found if list(one.sources) == [path]] or found
    if len(found) > 1:
        clash = len({tuple(one.sources) for one in found}) < len(found)
        advice = " First move each format's files to a folder of its own." if clash else ""
        names = " and ".join(one.format for one in found)
        raise ambiguous(
            f"{path} holds {names} annotations.{advice}", {one.format: folder.flags(one.sources) for one in found}
        )
    with scanning() as scan:  # these are reported unless another reader uses them
        scan.skipped |= dict.fromkeys(folder.damaged, "not valid JSON or XML")
    if not found:
        if errors := errors or ([*folder.damaged.values()] if path.is_file() else []):
            raise errors[0]
        return None
    (chosen,) = found
    mark_used(chosen.used)
    chosen.warnings.extend(f"skipped: {error}" for error in errors)
    for name in (_name(source, folder) for source in chosen.sources):
        chosen.readings[name] = ", ".join(filter(None, [f"{chosen.format} annotations", chosen.readings.get(name)]))
    return chosen


def _name(path: Path, folder: Folder) -> str:
    return str(path) if path == folder.label_root else Path(os.path.relpath(path, folder.label_root)).as_posix()
