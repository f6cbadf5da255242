"""Ultralytics' layout for semantic segmentation, whose data.yaml names a folder of masks in `masks_dir`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from accelvision_common.data import SPLIT_OF, TITLES, Findings, mark_used
from accelvision_common.errors import UserError, require
from accelvision_common.io import load_yaml
from refinenet.data.formats.folders import pair_named, to_splits
from refinenet.data.records import Layout, Pair, by_split
from refinenet.segmentation.labels import IGNORE, MAX_LABEL, VOC_VOID, ClassList


def from_ultralytics(path: Path, findings: Findings) -> Layout | None:
    """`path` is the YAML file or its folder."""
    found = {}
    for file in sorted(path.glob("*.y*ml")) if path.is_dir() else [path] * (path.suffix.lower() in (".yaml", ".yml")):
        with suppress(UserError):  # the reader of YOLO's polygons reports a damaged file
            if isinstance(settings := load_yaml(file, yaml.BaseLoader), dict) and settings.get("masks_dir"):
                found[file] = settings
    if not found:
        return None
    require(len(found) == 1, f"{' and '.join(map(str, found))} each describe data. Give one of them as --data.")
    [(file, settings)] = found.items()
    mark_used([file])
    entries, seen = [], set()
    for split in ("train", "val", "test"):
        values = [value for key, value in settings.items() if SPLIT_OF.get(key.lower()) == split]
        for written in (one for value in values for one in (value if isinstance(value, list) else [value])):
            if written in ("", "null", "~"):
                continue
            images, masks = _folders(file, settings, str(written))
            if images not in seen and (matches := pair_named(images, masks) if masks.is_dir() else {}):
                entries += [(split, one) for own in to_splits(matches, images, Findings()).values() for one in own]
                findings.readings[str(written)] = f"{TITLES[split]} data"
            else:
                problem = "is also another split's" if images in seen else f"has no images with masks in {masks}"
                require(split != "train", f"{file}: its training data, {written}, {problem}.")
                findings.warnings.append(f"{file}: its {TITLES[split]} data, {written}, is skipped: it {problem}")
            seen.add(images)
    require(any(isinstance(one, Pair) for _, one in entries), f"{file} names no folder of images with masks.")
    return Layout(by_split(entries), _classes(file, settings))


def _folders(file: Path, settings: dict[str, Any], written: str) -> tuple[Path, Path]:
    """The folders of images and of masks. `masks_dir` takes the place of the last `images` in the path."""
    places = [Path(os.path.normpath(file.parent / base / written)) for base in (str(settings.get("path", "")), "")]
    images = next((place for place in places if place.is_dir()), places[-1])
    above = next((folder for folder in (images, *images.parents) if folder.name == "images"), images)
    return images, above.parent / str(settings["masks_dir"]) / images.relative_to(above)


def _classes(file: Path, settings: dict[str, Any]) -> ClassList | None:
    """`label_mapping` gives the class of a label in the masks, or `ignore_label`. Other labels are their own class."""
    if not (listed := settings.get("names")):
        return None
    try:
        names = {
            int(key): str(name) for key, name in (listed.items() if isinstance(listed, dict) else enumerate(listed))
        }
        order = tuple(names[index] for index in sorted(names))
        targets = {"ignore_label": IGNORE, str(VOC_VOID): IGNORE} | {str(key): name for key, name in names.items()}
        names |= {int(label): targets[target] for label, target in (settings.get("label_mapping") or {}).items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UserError(
            f"{file}: `names` must list the classes, and `label_mapping` give each label one of their numbers or "
            "`ignore_label`."
        ) from None
    by_label = tuple(names.get(label, IGNORE) for label in range(min(max(names), MAX_LABEL) + 1))
    return ClassList(str(file), by_label, order=order)
