"""Finding out which format a folder or a file is in."""

import pkgutil
from collections.abc import Collection
from functools import cache
from importlib import import_module
from pathlib import Path

from accelvision_common.data.annotations import formats
from accelvision_common.data.annotations.folder import Folder, Format, Wanted
from accelvision_common.data.annotations.records import AnnotationSet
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
    Call `report` on the result. Raises `UserError` if the data has several readings, or a split name is unclear.
    """
    folder, found, errors = Folder(path, wanted, images), [], []
    for format_ in known_formats():
        try:
            if format_.name not in without and (annotations := format_.find(folder)):
                found.append(annotations)
        except UserError as error:
            errors.append(error)
    if errors and not found:
        raise errors[0]
    if not found:
        return None
    chosen, *others = found
    chosen.warnings.extend(f"skipped: {error}" for error in errors)
    if others:
        names = " and ".join(other.format for other in others)
        chosen.warnings.append(
            f"{path} is read as {chosen.format}, and also holds {names} files. To read those, give their own folder"
        )
    return chosen
