"""Settling what the classes are, from the settings, classes.txt and what the masks hold."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from accelvision_common.data.check import Findings
from accelvision_common.data.images import BadSample
from accelvision_common.errors import require
from refinenet.config import MOST_CLASSES, Config, EvaluateArgs
from refinenet.data.labels import VOC_COLOURS, VOC_NAMES, VOID, Labels, numbered_names, read_classes
from refinenet.data.masks import LabelHistogram
from refinenet.data.sources import Layout, Pair

_WHITE = 255
_MOST_LISTED = 24  # classes in the summary
_MOST_INFERRED = 200  # classes; more are likelier the grey levels of a soft-edged mask


def training_labels(config: Config, source: Layout, masks: Collection[LabelHistogram], findings: Findings) -> Labels:
    file = config.classes or source.classes
    names, colours = read_classes(file) if file else ((), ())
    labels = _with_colours(Labels(colours=colours, ignore=config.ignore_label, label_map=config.label_map), masks)
    if len(names) == config.ignore_label + 1 != config.num_classes:  # the last line names void
        names = names[:-1]
    if not names and source.subsets and config.num_classes in (None, len(VOC_NAMES)) and not config.label_map:
        names = VOC_NAMES
    require(
        not names or config.num_classes in (None, len(names)),
        f"{file} names {len(names)} classes, and --num-classes is {config.num_classes}. "
        "Fix one of them, or give other names with --classes FILE.",
    )
    count = config.num_classes or len(names)

    if not config.label_map and _found(masks, replace(labels, ignore=VOID)) == {0, _WHITE}:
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
    require(count <= MOST_CLASSES, f"There can be at most {MOST_CLASSES} classes, not {count}.")
    return replace(labels, names=names or numbered_names(count))


def scoring_labels(args: EvaluateArgs, stored: Labels, masks: Collection[LabelHistogram]) -> Labels:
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
    labels = _with_colours(labels, masks)
    require(
        labels.label_map or _found(masks, replace(labels, ignore=VOID)) != {0, _WHITE} or labels.count > 2,
        "The masks hold only 0 and 255, and 255 would not be scored. Pass --label-map 255=1, or 255=void.",
    )
    return labels


def named(labels: Labels, file: Path | None) -> Labels:
    """A model's classes under the names in `file`, which may go on to name void."""
    if file is None:
        return labels
    names, colours = read_classes(file)
    require(
        len(names) in (labels.count, labels.count + 1),
        f"{file} names {len(names)} classes, and the model has {labels.count}.",
    )
    return replace(labels, names=names[: labels.count], colours=colours or labels.colours)


def _with_colours(labels: Labels, masks: Collection[LabelHistogram]) -> Labels:
    """Decided for all masks together, since one that shows only VOC's background and car looks grey."""
    if not labels.colours and any(mask.is_coloured for mask in masks):
        return replace(labels, colours=VOC_COLOURS)
    return labels


def _found(masks: Collection[LabelHistogram], labels: Labels) -> set[int]:
    found: set[int] = set()
    unbounded = replace(labels, names=())
    for mask in masks:
        with suppress(BadSample):  # reported once the classes are settled
            found.update(mask.class_pixels(unbounded))
    return found - {VOID}


def _infer_count(found: set[int]) -> int:
    count = max(max(found, default=0) + 1, 2)
    listed = ", ".join(map(str, sorted(found)[:8])) + (f" and more, up to {count - 1}" if len(found) > 8 else "")
    require(
        count <= min(max(4 * len(found), 2), _MOST_INFERRED),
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
        if pixels[pair].keys() == {VOID}:
            findings.warnings.append(f"{histogram.location}: has no labelled pixel")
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
    shares = [f"{labels.names[label]} {totals[label] / totals.total():.1%}" for label in present[:_MOST_LISTED]]
    more = ["..."] if len(present) > _MOST_LISTED else []
    findings.counts["classes"] = f"{labels.count}: {', '.join(shares + more)}"
    findings.counts["not labelled"] = f"{totals[VOID] / totals.total():.1%} of the training pixels"
    if absent := [name for label, name in enumerate(labels.names) if label not in totals and label != labels.ignore]:
        rest = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
        findings.warnings.append(f"no training pixel has the class {', '.join(absent[:5])}{rest}")
    return [totals[label] for label in range(labels.count)]
