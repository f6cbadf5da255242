"""Chooses one value range and the bands for a whole data set, and reports their effect."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from accelvision_common.config.settings import ImageSettings
from accelvision_common.errors import require
from accelvision_common.media.pixel_mapping import RGB, PixelMapping, Range, nominal_range
from accelvision_common.media.pixel_stats import PixelStats, span
from accelvision_common.media.raster import DecodeError

_OVERSHOOT = 0.02  # the fraction by which values may exceed a nominal range
_NEARLY_BLACK = 16  # of 255: the maximum of 12-bit data that was converted as if it had 16 bits


def choose_mappings(
    domains: Sequence[Sequence[PixelStats]], settings: ImageSettings, any_bands: bool
) -> list[PixelMapping]:
    """Choose a mapping from each domain's training images. The mappings share one range, but not their bands."""
    require(
        any_bands or settings.bands is None or len(settings.bands) in (1, 3),
        "This task takes grey or RGB images, so --bands needs one band or three.",
    )
    given = _given_bands(domains, settings)
    chosen = [
        PixelMapping(bands=bands or _choose_bands(part, any_bands)) for part, bands in zip(domains, given, strict=True)
    ]
    return _with_range(chosen, domains, settings)


def overridden(
    mappings: Sequence[PixelMapping], settings: ImageSettings, domains: Sequence[Sequence[PixelStats]]
) -> list[PixelMapping]:
    """A model's mappings, overridden by --bands and --value-range of `evaluate` or `predict`."""
    changed = []
    for own, bands in zip(mappings, _given_bands(domains, settings), strict=True):
        changed.append(own if bands is None else replace(own, bands=bands))
        wanted = "one band or three" if own.channels == 3 else f"{own.channels} bands"
        require(changed[-1].channels == own.channels, f"--bands must list {wanted} for this model.")
    return changed if settings.value_range is None else _with_range(changed, domains, settings)


def _given_bands(domains: Sequence[Sequence[PixelStats]], settings: ImageSettings) -> list[tuple[int, ...] | None]:
    """The --bands for each domain. If some domain has extra bands, the flag does not apply to grey or RGB domains."""
    are_plain = [all(len(stats.bands) in (1, 3) for stats in images) for images in domains]
    return [None if plain and not all(are_plain) else settings.bands for plain in are_plain]


def _with_range(
    mappings: Sequence[PixelMapping], domains: Sequence[Sequence[PixelStats]], settings: ImageSettings
) -> list[PixelMapping]:
    images = [(stats, mapping) for part, mapping in zip(domains, mappings, strict=True) for stats in part]
    window = settings.value_range if isinstance(settings.value_range, tuple) else None
    value_range = window or _choose_range(images, settings)
    # A range that does not fit 8 bits is meant for deeper images, even if there are none yet.
    fits_8_bit = value_range is not None and value_range[0] >= 0 and 1 < value_range[1] <= 255
    scales_8_bit = fits_8_bit and not any(stats.is_deep for stats, _ in images)
    return [
        replace(mapping, value_range=value_range, is_window=bool(window), scales_8_bit=scales_8_bit)
        for mapping in mappings
    ]


def _choose_range(images: Sequence[tuple[PixelStats, PixelMapping]], settings: ImageSettings) -> Range | None:
    """The value range that these images need, in the bands that their mappings read."""
    deep = [image for image in images if image[0].is_deep]
    by_type: dict[tuple[str, int], list[Sequence[float]]] = {}
    for stats, own in deep or (images if settings.value_range == "auto" else ()):
        if _has_bands(stats, own) and (extremes := stats.extremes(own)):
            by_type.setdefault((stats.kind, stats.bits), []).extend(extremes)
    if not by_type:
        return None
    nominal = {_nominal_range_if_filled(*kind, extremes) for kind, extremes in by_type.items()}
    if settings.value_range is None and None not in nominal:
        return nominal.pop() if len(nominal) == 1 else None  # with None, each dtype uses its nominal range
    integers = settings.value_range is None and all(kind != "f" for kind, _ in by_type)
    return _observed_range([entry for extremes in by_type.values() for entry in extremes], integers)


def _choose_bands(images: Sequence[PixelStats], any_bands: bool) -> tuple[int, ...] | None:
    """Choose the bands that suit most of the images."""
    kinds = Counter((stats.data_bands, stats.alpha_is_data) for stats in images)
    count, alpha_is_data = max(kinds, key=kinds.__getitem__, default=(3, False))
    if any_bands and count not in (1, 3):
        return tuple(range(count))
    return RGB if alpha_is_data else None


def _has_bands(stats: PixelStats, mapping: PixelMapping) -> bool:
    try:
        mapping.bands_in(len(stats.bands), stats.has_alpha)
    except DecodeError:
        return False
    return True


def _nominal_range_if_filled(kind: str, bits: int, extremes: Sequence[Sequence[float]]) -> Range | None:
    low, high = span(extremes, robust=True)
    black, white = nominal_range(kind, bits, high)
    fits = black - _OVERSHOOT * white <= low and high <= (1 + _OVERSHOOT) * white
    return (black, white) if fits and high - low >= white / 2 else None


def _observed_range(extremes: Sequence[Sequence[float]], integers: bool) -> Range | None:
    (low, high), inner = span(extremes), span(extremes, robust=True)
    if 0 < inner[1] - inner[0] < (high - low) / 2:  # a few outliers would take most of the levels
        low, high = inner
    sensor = 2 ** int(high).bit_length() - 1
    if integers and low >= 0 and high - low >= sensor / 2 > 0:  # later images may have higher values than these
        return 0, sensor
    return (low, high) if low < high else None


def describe(images: Sequence[PixelStats], mapping: PixelMapping) -> str | None:
    """A line for the data summary, or None for 8-bit images that are read unchanged."""
    deep = [stats for stats in images if stats.is_deep]
    if not (deep or mapping.bands or mapping.scales_8_bit):
        return None
    types = sorted({stats.dtype for stats in deep or images})
    parts = [" and ".join(types)]
    if extremes := [entry for stats in deep or images for entry in stats.extremes(mapping)]:
        parts[0] += " from {:g} to {:g}".format(*span(extremes))
    if value_range := mapping.range_of(bool(deep)):
        parts.append("read as --value-range {:g} {:g}".format(*value_range))
    elif deep:
        parts.append("read over the whole range of the type")
    if mapping.bands:
        parts.append(f"--bands {' '.join(map(str, mapping.bands))}")
    return ", ".join(parts)


def mapping_warnings(images: Mapping[str, PixelStats], mapping: PixelMapping, settings: ImageSettings) -> Iterator[str]:
    """Yield warnings about how these images, keyed by location, are read."""

    def counted(locations: Sequence[str], what: str) -> str:
        return f"{locations[0]}{f' (and {len(locations) - 1:,} more)' if len(locations) > 1 else ''}: {what}"

    if stacks := [location for location, stats in images.items() if stats.frames > 1]:
        further = sum(stats.frames - 1 for stats in images.values())
        skipped = f"{further:,} further pages or frames are skipped"
        yield counted(stacks, f"only the first page of a file is read, so {skipped}. Save each as a file to use it")
    degraded = {location: how for location, stats in images.items() if (how := stats.lost_contrast(mapping))}
    if degraded:
        yield counted(list(degraded), f"{next(iter(degraded.values()))}. See --value-range")
    elif not mapping.value_range and len(images) > 1 and _are_nearly_black(list(images.values()), mapping):
        yield counted(list(images), "nearly black. --value-range auto stretches the values that they have")
    if settings.bands is not None:
        return
    if infrared := [location for location, stats in images.items() if stats.alpha_is_data]:
        last = len(images[infrared[0]].bands) - 1
        if mapping.bands is None or last not in mapping.bands:
            effect = "It is left out" if mapping.bands else "It is still laid over white as transparency"
            remedy = f"--bands {' '.join(map(str, range(last)))} drops it, and listing {last} too uses it"
            cause = f"almost no pixel is opaque, so band {last} may be data, such as infrared, rather than alpha"
            yield counted(infrared, f"{cause}. {effect}: {remedy}")
    multiband = [location for location, stats in images.items() if stats.data_bands not in (1, 3)]
    if multiband and mapping.bands in (None, RGB):
        count = images[multiband[0]].data_bands
        used = "the first three are" if count > 3 else "the first is"
        yield counted(multiband, f"of {count} bands, only {used} read. See --bands")


def _are_nearly_black(images: Sequence[PixelStats], mapping: PixelMapping) -> bool:
    extremes = [entry for stats in images for entry in stats.extremes(mapping)]
    return not any(stats.is_deep for stats in images) and 0 < span(extremes)[1] <= _NEARLY_BLACK
