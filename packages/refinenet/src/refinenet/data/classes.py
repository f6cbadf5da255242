"""Settling what the classes are, from the settings, classes.txt and what the masks hold."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from accelvision_common.data.check import Findings
from accelvision_common.data.images import BadSample
from accelvision_common.errors import require
from refinenet.arguments import EvaluateArgs
from refinenet.config import MAX_CLASSES, Config
from refinenet.data.class_files import read_class_file
from refinenet.data.colours import with_colours
from refinenet.data.histograms import LabelHistogram
from refinenet.data.labels import BACKGROUND, IGNORE, VOID, ClassList, Labels, is_background, numbered_names
from refinenet.data.layouts.benchmarks import is_camvid
from refinenet.data.pairs import Layout, Pair

_WHITE = 255
_MAX_LISTED = 24  # classes in the summary
_MAX_INFERRED = 200  # classes; more are likelier the grey levels of a soft-edged mask


def training_labels(config: Config, layout: Layout, masks: Collection[LabelHistogram], findings: Findings) -> Labels:
    listed = _class_list(config, layout, masks, findings)
    labels = Labels(colours=listed.colours if listed else (), ignore=config.ignore_label, label_map=config.label_map)
    if layout.has_shapes:
        labels = _of_shapes(config, layout, listed, masks, labels)
    elif listed and IGNORE in listed.names and not config.label_map:
        labels = _without_ignored(labels, listed.names)
    else:
        names = listed.classes if listed else ()
        is_last_void = len(names) == config.ignore_label + 1 != config.num_classes and listed and not listed.is_standard
        labels = replace(labels, names=names[:-1] if is_last_void else names)
        if is_camvid(names) and labels.ignore == _WHITE and not labels.label_map:
            labels = _with_camvids_void(labels, masks, findings)
    require(
        not labels.count or config.num_classes in (None, labels.count),
        f"{listed.location if listed else config.data} names {labels.count} classes, and --num-classes is "
        f"{config.num_classes}. Fix one of them, or give other names with --classes FILE.",
    )
    labels = with_colours(labels, masks, config.palette, findings)
    count = config.num_classes or labels.count

    if not labels.label_map and _found(masks, replace(labels, ignore=VOID)) == {0, _WHITE}:
        require(
            count in (0, 2),
            f"The masks hold only 0 and 255, which makes two classes, not {count}. "
            "Pass --num-classes 2, or say which class 255 is, as in --label-map 255=1.",
        )
        findings.warnings.append("the masks hold only 0 and 255, which are read as the classes 0 and 1")
        labels = replace(labels, label_map=(f"{_WHITE}=1",))
    count = count or _infer_count(_found(masks, labels))
    if count == 2 and not labels.label_map and labels.ignore == _WHITE:
        findings.warnings += [
            f"{mask.location}: holds only 0 and 255, and 255 is ignored. If it marks class 1, pass --label-map 255=1"
            for mask in masks
            if _found([mask], replace(labels, ignore=VOID)) == {0, _WHITE}
        ]
    require(count <= MAX_CLASSES, f"There can be at most {MAX_CLASSES} classes, not {count}.")
    return replace(labels, names=labels.names or numbered_names(count))


def _class_list(
    config: Config, layout: Layout, masks: Collection[LabelHistogram], findings: Findings
) -> ClassList | None:
    listed = config.classes or layout.classes
    if isinstance(listed, Path):
        listed = read_class_file(listed, 2, least=1 if layout.has_shapes else 2)
    if listed is None:
        own = list(dict.fromkeys(pair.classes for pair in layout.pairs if pair.classes))
        return own[0].merged(own) if own else None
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
    else:  # only with it is there a name for the masks' highest label
        is_class = count - 1 in _found(masks, Labels(ignore=config.ignore_label, label_map=config.label_map))
    if is_class:
        return listed
    if config.num_classes is None:
        findings.warnings.append(
            f"{listed.location}: its first line, {first}, is taken for a header. If it is a class, number the lines"
        )
    return listed.without_header()


def _with_camvids_void(labels: Labels, masks: Collection[LabelHistogram], findings: Findings) -> Labels:
    if not any(labels.count in mask.pixels for mask in masks):
        return labels
    findings.warnings.append(f"the classes are CamVid's, so the label {labels.count} is ignored as its void")
    return replace(labels, label_map=(f"{labels.count}=void",))


def _without_ignored(labels: Labels, names: Sequence[str]) -> Labels:
    """The classes are the labels that have a name, numbered anew from 0."""
    classes = {label: index for index, label in enumerate(at for at, name in enumerate(names) if name != IGNORE)}
    runs = groupby(range(len(names)), lambda label: classes.get(label, "void"))
    spans = ((index, list(run)) for index, run in runs)
    return replace(
        labels,
        names=tuple(names[label] for label in classes),
        label_names=tuple(names),
        label_map=tuple(f"{run[0]}-{run[-1]}={index}" for index, run in spans),
        ignore=_WHITE if len(classes) <= _WHITE else VOID,
    )


def _of_shapes(
    config: Config, layout: Layout, listed: ClassList | None, masks: Collection[LabelHistogram], labels: Labels
) -> Labels:
    """The labels are the listed names, else the shapes' own in order; after background, unless that is among them."""
    used = sorted({name for mask in masks for name in mask.names[1:]} - {IGNORE, ""}, key=_naturally)
    names = listed.classes if listed else ()
    if used and all(name.isdecimal() and int(name) < MAX_CLASSES for name in used) and not set(used) & set(names):
        own = tuple(map(str, range(max(int(used[-1]) + 1, len(names)))))  # YOLO's numbers, which a list then names
    elif config.classes and config.label_map:  # the list names the classes that the map makes
        own = layout.classes.classes if isinstance(layout.classes, ClassList) else tuple(used)
    else:
        own = names or tuple(used)
    if not any(map(is_background, own)):
        own, names = (BACKGROUND, *own), (BACKGROUND, *names) if names and not config.label_map else names
        labels = replace(labels, colours=((0, 0, 0), *labels.colours) if labels.colours else ())
    labels = replace(labels, label_names=own, ignore=VOID if labels.ignore == _WHITE < len(own) else labels.ignore)
    if not config.label_map:
        return replace(labels, names=names or own)
    # A class keeps the name of its first label.
    first = {labels.class_of(label): name for label, name in reversed(list(enumerate(own)))}
    derived = tuple(first.get(index, name) for index, name in enumerate(numbered_names(max(first) + 1)))
    return replace(labels, names=listed.classes if listed and config.classes else derived, colours=())


def _naturally(name: str) -> tuple[bool, int, str]:
    return not is_background(name), len(name) if name.isdecimal() else MAX_CLASSES, name


def scoring_labels(args: EvaluateArgs, stored: Labels, masks: Collection[LabelHistogram], findings: Findings) -> Labels:
    """A model's classes, with the changes that were asked for."""
    require(
        args.num_classes in (None, stored.count),
        f"{args.model} has {stored.count} classes, not {args.num_classes}. --label-map fits other labels to them.",
    )
    labels = replace(
        named(stored, args.classes),
        ignore=stored.ignore if args.ignore_label is None else args.ignore_label,
        label_map=stored.label_map if args.label_map is None else args.label_map,
    )
    labels = with_colours(labels, masks, args.palette, findings)
    require(
        labels.label_map or _found(masks, replace(labels, ignore=VOID)) != {0, _WHITE} or labels.count > 2,
        "The masks hold only 0 and 255, and 255 would not be scored. Pass --label-map 255=1, or 255=void.",
    )
    return labels


def named(labels: Labels, file: Path | None) -> Labels:
    """A model's classes under the names in `file`, which may go on to name void."""
    if file is None:
        return labels
    listed = read_class_file(file)
    listed = listed.without_header() if listed.may_be_header and len(listed.names) > labels.count else listed
    require(
        len(listed.classes) in (labels.count, labels.count + 1),
        f"{file} names {len(listed.classes)} classes, and the model has {labels.count}.",
    )
    return replace(labels, names=listed.classes[: labels.count], colours=listed.colours or labels.colours)


def _found(masks: Collection[LabelHistogram], labels: Labels) -> set[int]:
    found: set[int] = set()
    unbounded = replace(labels, names=(), label_names=())
    for mask in masks:
        with suppress(BadSample):  # reported once the classes are settled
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


def class_pixels(masks: Mapping[Pair, LabelHistogram], labels: Labels, findings: Findings) -> dict[Pair, Counter[int]]:
    """The pixels of each class, for the pairs whose labels are all in range."""
    pixels = {}
    for pair, histogram in masks.items():
        try:
            pixels[pair] = histogram.class_pixels(labels)
        except BadSample as error:
            findings.errors.append(str(error))
            continue
        if stray := histogram.stray(labels).total():
            findings.warnings.append(f"{histogram.location}: {stray:,} pixels of no class's colour are left out")
    if empty := [masks[pair].location for pair, counts in pixels.items() if counts.keys() == {VOID}]:
        more = f", nor have {len(empty) - 1} other masks" if len(empty) > 1 else ""
        findings.warnings.append(f"{empty[0]}: has no labelled pixel{more}")
    if others := [own for pair in pixels if (own := labels.conflicting(pair.classes))]:
        findings.warnings.append(
            f"{len(others)} masks are read by the names of their classes, since {others[0].location} lists those "
            "with other numbers or colours"
        )
    lists = dict.fromkeys(pair.classes for pair in pixels if pair.classes)
    if labels.names != numbered_names(labels.count):
        findings.warnings += [
            f"{own.location} names none of the classes, so its masks are read by their numbers: its "
            f"{', '.join(own.classes[:3])} as {', '.join(labels.names[:3])}"
            for own in lists
            if (names := [name for name in own.classes if not is_background(name)])
            and all(labels.class_named(name) is None for name in names)
        ][:1]
    return pixels


def class_balance(pixels: Sequence[Counter[int]], labels: Labels, findings: Findings) -> list[int]:
    """The training pixels of each class, which also go into the summary."""
    totals: Counter[int] = Counter()
    for counts in pixels:
        totals.update(counts)
    present = sorted(totals.keys() - {VOID})
    if len(present) < 2:
        raise findings.unusable(
            f"Apart from the ignored label {labels.ignore}, the training masks hold fewer than two classes, so a "
            "model would score perfectly and learn nothing. See --ignore-label and --label-map."
        )
    shares = [f"{labels.names[label]} {totals[label] / totals.total():.1%}" for label in present[:_MAX_LISTED]]
    more = ["..."] if len(present) > _MAX_LISTED else []
    findings.counts["classes"] = f"{labels.count}: {', '.join(shares + more)}"
    findings.counts["not labelled"] = f"{totals[VOID] / totals.total():.1%} of the training pixels"
    if absent := [name for label, name in enumerate(labels.names) if label not in totals and label != labels.ignore]:
        rest = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
        may_be_shifted = absent == [labels.names[-1]] and not labels.label_names and not labels.label_map
        hint = f". If {labels.names[0]!r} is a title, every name is off by one: start its line with #"
        hint = hint if may_be_shifted and not is_background(labels.names[0]) else ""
        findings.warnings.append(f"no training pixel has the class {', '.join(absent[:5])}{rest}{hint}")
    return [totals[label] for label in range(labels.count)]
