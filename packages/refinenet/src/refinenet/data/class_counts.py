"""Counts the pixels of each class, and reports what the counts show to be wrong."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from accelvision_common.api import BadSample
from accelvision_common.data import Findings
from refinenet.data.histograms import LabelHistogram
from refinenet.data.records import Pair
from refinenet.segmentation.labels import VOID, Labels, is_background, numbered_names

_MAX_LISTED = 24  # classes in the summary


def class_pixels(masks: Mapping[Pair, LabelHistogram], labels: Labels, findings: Findings) -> dict[Pair, Counter[int]]:
    """The pixels of each class, for the pairs whose labels are all in range."""
    pixels = {}
    for pair, histogram in masks.items():
        try:
            pixels[pair] = histogram.class_pixels(labels)
        except BadSample as error:
            findings.errors.append(str(error))
    if strays := {masks[pair].location: count for pair in pixels if (count := masks[pair].stray(labels).total())}:
        findings.warnings.append(
            f"{sum(strays.values()):,} pixels of no class's colour are ignored, in {len(strays):,} masks such as "
            f"{next(iter(strays))}"
        )
    if empty := [masks[pair].location for pair, counts in pixels.items() if counts.keys() == {VOID}]:
        more = f" (nor do {len(empty) - 1} other masks)" if len(empty) > 1 else ""
        findings.warnings.append(f"{empty[0]}: has no labelled pixel{more}")
    if others := [own for pair in pixels if (own := labels.conflicting(pair.classes))]:
        findings.warnings.append(
            f"{len(others)} masks are read by the names of their classes, since {others[0].location} lists those "
            "with other numbers or colours"
        )
    lists = dict.fromkeys(pair.classes for pair in pixels if pair.classes)
    for own in lists if labels.names != numbered_names(labels.count) else ():
        names = [name for name in own.classes if not is_background(name)]
        if names and all(labels.class_named(name) is None for name in names):
            findings.warnings.append(
                f"{own.location} names none of the classes, so its masks are read by their numbers: its "
                f"{', '.join(own.classes[:3])} as {', '.join(labels.names[:3])}"
            )
            break
    return pixels


def class_balance(
    pixels: Sequence[Counter[int]], all_splits: Iterable[Counter[int]], labels: Labels, findings: Findings
) -> list[int]:
    """The training pixels of each class, which are also added to the summary."""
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
        if scored := sorted({labels.names[at] for counts in all_splits for at in counts if at != VOID} & set(absent)):
            hint = f". Only the validation or test data has {', '.join(scored[:5])}, so the model cannot learn that"
        findings.warnings.append(f"no training pixel has the class {', '.join(absent[:5])}{rest}{hint}")
    return [totals[label] for label in range(labels.count)]
