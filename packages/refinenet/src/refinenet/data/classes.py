"""Determines the classes from the settings, the class files and the values in the masks."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from accelvision_common.api import BadSample
from accelvision_common.config import data_name
from accelvision_common.data import Findings
from accelvision_common.errors import require
from refinenet.arguments import EvaluateArgs
from refinenet.config import MAX_CLASSES, Config
from refinenet.data.class_files import read_class_file
from refinenet.data.colours import with_colours
from refinenet.data.formats.benchmarks import is_camvid
from refinenet.data.histograms import LabelHistogram
from refinenet.data.records import Layout
from refinenet.segmentation.labels import BACKGROUND, IGNORE, VOID, ClassList, Labels, is_background, numbered_names

_WHITE = 255
_MAX_UNCOVERED = 0.05  # up to this fraction, uncovered pixels are gaps between shapes and not a class
_MAX_INFERRED = 200  # classes; more values are probably the grey levels of a mask with soft edges


def training_labels(
    config: Config, layouts: Sequence[Layout], masks: Collection[LabelHistogram], findings: Findings
) -> Labels:
    """The classes of all sources, matched by name. Masks give the numbering, and shapes add new names."""
    drawn = [mask for mask in masks if mask.names]  # those that are filled from shapes
    shapes = _class_list(config, [layout for layout in layouts if layout.has_shapes], drawn, findings)
    rasters = [layout for layout in layouts if not layout.has_shapes]
    if not rasters:
        return _labels(config, shapes, layouts[0], masks, findings)
    if len(rasters) == len(layouts):
        return _labels(config, _class_list(config, rasters, masks, findings), None, masks, findings)

    stored = [mask for mask in masks if not mask.names]
    listed = _class_list(config, rasters, stored, findings)
    labels = _labels(config, listed, None, stored, findings)
    used = _shape_names(drawn)
    new = [name for name in (*(shapes.classes if shapes else ()), *used) if labels.class_named(name) is None]
    new = [] if config.classes else [name for name in dict.fromkeys(new) if name in used]
    require(
        not new or (listed and not any(map(str.isdecimal, new))),
        f"The shapes have classes that cannot be matched to the masks' by name: {', '.join(new[:5])}. The masks have "
        f"{', '.join(labels.names[:5])}. Name the masks' classes in classes.txt, as the shapes name them.",
    )
    if config.uncovered == "background" and labels.class_named(BACKGROUND) == VOID:
        new.append(BACKGROUND)
    if new:
        findings.warnings.append(f"only the shapes have these classes: {', '.join(new)}")
    if BACKGROUND not in new and labels.class_named(BACKGROUND) == VOID and _uncovered(drawn) > _MAX_UNCOVERED:
        findings.warnings.append(
            f"the shapes leave {_uncovered(drawn):.0%} of their images uncovered. That is ignored, as the masks have "
            "no class called background"
        )
    return replace(labels, names=(*labels.names, *new))


def _labels(
    config: Config,
    listed: ClassList | None,
    shapes: Layout | None,
    masks: Collection[LabelHistogram],
    findings: Findings,
) -> Labels:
    """The classes of masks or, if `shapes` is given, of that layout's shapes."""
    labels = Labels(colours=listed.colours if listed else (), ignore=config.ignore_label, label_map=config.label_map)
    if shapes:
        labels = _shape_labels(config, shapes, listed, masks, labels)
    elif listed and listed.names != listed.classes and not config.label_map:
        labels = _renumbered(labels, listed)
    else:
        names = listed.classes if listed else ()
        # A list whose last line is the ignored label names the void there, unless --num-classes counts that line.
        is_last_void = len(names) == config.ignore_label + 1 != config.num_classes and listed and not listed.is_standard
        labels = replace(labels, names=names[:-1] if is_last_void else names)
        has_default_void = labels.ignore == _WHITE and not labels.label_map
        if is_camvid(names) and has_default_void and any(labels.count in mask.pixels for mask in masks):
            findings.warnings.append(f"the classes are CamVid's, so the label {labels.count} is ignored as its void")
            labels = replace(labels, label_map=(f"{labels.count}=void",))
    require(
        not labels.count or config.num_classes in (None, labels.count),
        f"{listed.location if listed else data_name(config)} names {labels.count} classes, and --num-classes is "
        f"{config.num_classes}. Fix one of them, or give other names with --classes FILE.",
    )
    labels = with_colours(labels, masks, config.palette, findings)
    labels = _without_nodata(config, labels, masks, findings)
    count = config.num_classes or labels.count
    if not labels.label_map and _is_black_and_white(masks, labels):
        require(
            count in (0, 2),
            f"The masks hold only 0 and 255, which makes two classes, not {count}. "
            "Pass --num-classes 2, or say which class 255 is, as in --label-map 255=1.",
        )
        findings.warnings.append("the masks hold only 0 and 255, which are read as the classes 0 and 1")
        labels = replace(labels, label_map=(f"{_WHITE}=1",))
    count = count or _infer_count(_classes_in(masks, labels))
    ignores_white = count == 2 and not labels.label_map and labels.ignore == _WHITE
    if white := [mask.location for mask in masks if ignores_white and _is_black_and_white([mask], labels)]:
        more = f" (as do {len(white) - 1:,} other masks)" if white[1:] else ""
        findings.warnings.append(
            f"{white[0]}: holds only 0 and 255{more}, and 255 is ignored. If it marks class 1, pass --label-map 255=1"
        )
    require(count <= MAX_CLASSES, f"There can be at most {MAX_CLASSES} classes, not {count}.")
    return replace(labels, names=labels.names or numbered_names(count))


def _is_black_and_white(masks: Collection[LabelHistogram], labels: Labels) -> bool:
    return _classes_in(masks, replace(labels, ignore=VOID)) == {0, _WHITE}


def _without_nodata(config: Config, labels: Labels, masks: Collection[LabelHistogram], findings: Findings) -> Labels:
    """Ignore the label that GeoTIFF masks declare as no-data. GIS tools also declare it for a plain background."""
    declaring = [mask for mask in masks if mask.nodata in mask.pixels and mask.nodata != labels.ignore]
    for label in sorted({mask.nodata or 0 for mask in declaring}):
        found = _classes_in(masks, replace(labels, ignore=VOID))
        is_void = (
            config.mask_nodata == "auto"
            and not (labels.names or config.label_map)
            and all(mask.nodata == label for mask in masks if label in mask.pixels)
            and len(found - {label, labels.ignore}) > 1
        )
        if is_void and labels.ignore in found:
            labels = replace(labels, label_map=(*labels.label_map, f"{labels.ignore}=void"), ignore=label)
        elif is_void:
            labels = replace(labels, ignore=label)
        if labels.class_of(label) == VOID or 0 < labels.count <= labels.class_of(label):
            hint = ". If it is a class, pass --mask-nodata class" * is_void
            findings.warnings.append(f"the masks declare the label {label} as no-data, so it is ignored{hint}")
        else:
            findings.warnings.append(
                f"the masks declare the label {label} as no-data, and it is trained on as a class. If it marks pixels "
                f"without labels, pass --ignore-label {label}"
            )
    return labels


def _class_list(
    config: Config, layouts: Sequence[Layout], masks: Collection[LabelHistogram], findings: Findings
) -> ClassList | None:
    """The list of --classes, or else the first source's with the classes that only later ones have."""
    lists = []
    for layout in layouts[: 1 if config.classes else None]:
        own = list(dict.fromkeys(mask.classes for mask in masks if mask.classes))
        if listed := config.classes or layout.classes or (own[0].merged(own) if own else None):
            least = 1 if layout.has_shapes else 2
            listed = read_class_file(listed, least) if isinstance(listed, Path) else listed
            lists.append(_applicable_list(config, listed, layout, masks, findings))
        elif layout.has_shapes and len(layouts) > 1:
            lists.append(ClassList("the shapes", tuple(_shape_names(masks))))
    known = [listed for listed in lists if listed]
    if known and len(layouts) > 1 and not config.classes and not all(one.classes or one.has_shapes for one in layouts):
        findings.warnings.append(f"masks without a list of classes are numbered as in {known[0].location}")
    return known[0].merged(known) if known else None


def _applicable_list(
    config: Config, listed: ClassList, layout: Layout, masks: Collection[LabelHistogram], findings: Findings
) -> ClassList | None:
    """Drop a benchmark's list if flags conflict with it, and use the masks to decide if a first line is a header."""
    if listed.is_standard:
        has_other_void = IGNORE in listed.names and config.ignore_label != _WHITE and config.num_classes is None
        fits = config.num_classes in (None, len(listed.classes)) and not config.label_map and not has_other_void
        return listed if fits else None
    if not listed.may_be_header:
        return listed
    first, count = listed.names[0], len(listed.names)
    if layout.has_shapes:
        is_class = any(first in mask.names for mask in masks)
    elif config.num_classes is not None:
        is_class = config.num_classes == count
    else:  # it is a class if the masks' highest label would otherwise have no name
        is_class = count - 1 in _classes_in(masks, Labels(ignore=config.ignore_label, label_map=config.label_map))
    if is_class:
        return listed
    if config.num_classes is None:
        findings.warnings.append(
            f"{listed.location}: its first line, {first}, is read as a header. If it is a class, number the lines"
        )
    return listed.without_header()


def _renumbered(labels: Labels, listed: ClassList) -> Labels:
    """The classes are the distinct names of the labels, numbered from 0."""
    names, classes = listed.names, {name: index for index, name in enumerate(listed.classes)}
    runs = groupby(range(len(names)), lambda label: classes.get(names[label], "void"))
    spans = ((index, list(run)) for index, run in runs)
    return replace(
        labels,
        names=listed.classes,
        label_names=tuple(names),
        label_map=tuple(f"{run[0]}-{run[-1]}={index}" for index, run in spans),
        ignore=_WHITE if len(classes) <= _WHITE else VOID,
    )


def _shape_labels(
    config: Config, layout: Layout, listed: ClassList | None, masks: Collection[LabelHistogram], labels: Labels
) -> Labels:
    """The labels are the listed names, or else the shapes' sorted names. Background goes first if it is added."""
    used = _shape_names(masks)
    names = listed.classes if listed else ()
    if used and all(name.isdecimal() and int(name) < MAX_CLASSES for name in used) and not set(used) & set(names):
        own = tuple(map(str, range(max(int(used[-1]) + 1, len(names)))))  # YOLO's numbers, which a list then names
    elif config.classes and config.label_map:  # the list names the classes that the map makes
        own = layout.classes.classes if isinstance(layout.classes, ClassList) else tuple(used)
    else:
        own = names or tuple(used)
    is_covered = len(own) > 1 and _uncovered(masks) <= _MAX_UNCOVERED and not (config.label_map or config.num_classes)
    is_void = config.uncovered == "void" or (config.uncovered == "auto" and is_covered and not own[0].isdecimal())
    if not is_void and not any(map(is_background, own)):
        own, names = (BACKGROUND, *own), (BACKGROUND, *names) if names and not config.label_map else names
        labels = replace(labels, colours=((0, 0, 0), *labels.colours) if labels.colours else ())
    labels = replace(labels, label_names=own, ignore=VOID if labels.ignore == _WHITE < len(own) else labels.ignore)
    if not config.label_map:
        return replace(labels, names=names or own)
    # A class keeps the name of its first label.
    first = {labels.class_of(label): name for label, name in reversed(list(enumerate(own)))}
    derived = tuple(first.get(index, name) for index, name in enumerate(numbered_names(max(first) + 1)))
    return replace(labels, names=listed.classes if listed and config.classes else derived, colours=())


def _shape_names(masks: Collection[LabelHistogram]) -> list[str]:
    return sorted({name for mask in masks for name in mask.names[1:]} - {IGNORE, ""}, key=_natural_order)


def _uncovered(masks: Collection[LabelHistogram]) -> float:
    """The share of the pixels that no shape covers."""
    drawn = [mask.pixels for mask in masks if mask.names]
    return sum(pixels.get(0, 0) for pixels in drawn) / max(sum(sum(pixels.values()) for pixels in drawn), 1)


def _natural_order(name: str) -> tuple[bool, int, str]:
    return not is_background(name), len(name) if name.isdecimal() else MAX_CLASSES, name


def scoring_labels(args: EvaluateArgs, stored: Labels, masks: Collection[LabelHistogram], findings: Findings) -> Labels:
    """A model's classes, with the flags of `evaluate` applied."""
    require(
        args.num_classes in (None, stored.count),
        f"{args.model} has {stored.count} classes, not {args.num_classes}. --label-map fits other labels to them.",
    )
    labels = replace(
        with_class_names(stored, args.classes),
        ignore=stored.ignore if args.ignore_label is None else args.ignore_label,
        label_map=stored.label_map if args.label_map is None else args.label_map,
    )
    labels = with_colours(labels, masks, args.palette, findings)
    require(
        labels.label_map or labels.count > 2 or not _is_black_and_white(masks, labels),
        "The masks hold only 0 and 255, and 255 would not be scored. Pass --label-map 255=1, or 255=void.",
    )
    return labels


def with_class_names(labels: Labels, file: Path | None) -> Labels:
    """Rename a model's classes as in `file`, which may have one more line for the void label."""
    if file is None:
        return labels
    listed = read_class_file(file)
    listed = listed.without_header() if listed.may_be_header and len(listed.names) > labels.count else listed
    require(
        len(listed.classes) in (labels.count, labels.count + 1),
        f"{file} names {len(listed.classes)} classes, and the model has {labels.count}.",
    )
    return replace(labels, names=listed.classes[: labels.count], colours=listed.colours or labels.colours)


def _classes_in(masks: Collection[LabelHistogram], labels: Labels) -> set[int]:
    found: set[int] = set()
    unbounded = replace(labels, names=(), label_names=())
    for mask in masks:
        with suppress(BadSample):  # reported later, once the classes are known
            found.update(mask.class_pixels(labels if mask.names or labels.conflicting(mask.classes) else unbounded))
    return found - {VOID}


def _infer_count(found: set[int]) -> int:
    count = max(max(found, default=0) + 1, 2)
    listed = ", ".join(map(str, sorted(found)[:8])) + (f" and more, up to {count - 1}" if len(found) > 8 else "")
    require(
        count <= min(max(4 * len(found), 2), _MAX_INFERRED),
        f"The masks hold the labels {listed}, which may not be classes counted from 0. "
        f"If they are, pass --num-classes {count}; if not, renumber them with --label-map.",
    )
    return count
