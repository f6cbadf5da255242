"""Decides, for all masks together, whether their colours are their labels."""

from collections.abc import Collection
from dataclasses import replace

from accelvision_common.data import Findings
from accelvision_common.errors import UserError
from refinenet.config import Palette
from refinenet.data.histograms import LabelHistogram
from refinenet.segmentation.labels import VOC_COLOURS, Labels, Rgb


def with_colours(labels: Labels, masks: Collection[LabelHistogram], palette: Palette, findings: Findings) -> Labels:
    """A palette's indices are the labels, unless an editor or an optimiser has renumbered the colours."""
    by_index, by_colour = (_coloured(replace(labels, by_palette_colour=flag), masks) for flag in (False, True))
    indexed = [mask for mask in masks if mask.palette]
    if palette != "auto" or not indexed:
        return by_colour if palette == "colours" else by_index
    unknown = next((mask for mask in indexed if not mask.has_known_colours(by_colour)), None)
    if conflict := _conflict(indexed):
        if unknown:
            raise UserError(
                f"The masks' palettes disagree: {conflict}. If the colours are the classes, give each class's R G B "
                f"after its name in classes.txt, which lacks those of {unknown.location}. If the indices are, pass "
                "--palette indices."
            )
        findings.warnings.append(f"the masks are read by their colours, since their palettes disagree: {conflict}")
        return by_colour
    has_colours = by_index.colours or any(mask.classes and mask.classes.colours for mask in indexed)
    if has_colours and not unknown and any(mask.labels(by_colour) != mask.labels(by_index) for mask in indexed):
        findings.warnings.append(
            "the masks are read by their colours, since their palettes number them differently from the classes. "
            "--palette indices reads the numbers"
        )
        return by_colour
    return by_index


def _coloured(labels: Labels, masks: Collection[LabelHistogram]) -> Labels:
    """Use VOC's colours if any mask is coloured. This is decided for all masks, since some VOC masks look grey."""
    colours = (colour for mask in masks for colour in mask.colours(labels).values())
    is_coloured = not labels.colours and any(min(colour) != max(colour) for colour in colours)
    return replace(labels, colours=VOC_COLOURS) if is_coloured else labels


def _conflict(masks: Collection[LabelHistogram]) -> str | None:
    """Describe an index that has two colours in masks with the same class list, if there is one."""
    seen: dict[object, tuple[Rgb, str]] = {}
    for mask in masks:
        for index, colour in mask.palette.items():
            first, location = seen.setdefault((mask.classes, index), (colour, mask.location))
            if first != colour:
                return f"the index {index} is {first} in {location}, and {colour} in {mask.location}"
    return None
