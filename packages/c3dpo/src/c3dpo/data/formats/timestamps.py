"""The time column of a table, in seconds."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from c3dpo.keypoints.columns import rows_by_text
from c3dpo.keypoints.reading import Reading
from c3dpo.keypoints.records import UNKNOWN, Keypoints
from c3dpo.motion.timing import frame_rate

_UNITS = {"s|secs?|seconds?": 1.0, "ms|msecs?|millis|milliseconds?": 1e-3, "[uµ]s|usecs?|microseconds?": 1e-6}
_UNITS["ns|nanoseconds?"] = 1e-9
_TITLE = re.compile(
    rf"(?:(?:frame|video|pts|elapsed)?(?:times?|timestamps?)|t|ts|elapsed|(?=sec|ms|milli))(?:in)?({'|'.join(_UNITS)})?"
)


def _match(title: str) -> re.Match[str] | None:
    return _TITLE.fullmatch(re.sub(r"[\W_]", "", title.lower()))


def is_time(title: str) -> bool:
    """Whether a column has a name such as `time`, `timestamp_ms` or `Time (s)`."""
    return _match(title) is not None


def time_value(cell: object) -> float:
    """Parses a number, a clock time or an ISO date, the last two into seconds. Anything else is NaN."""
    text = str(cell).replace(",", ".")
    with suppress(ValueError, OverflowError):
        return sum(float(part) * 60.0**power for power, part in enumerate(reversed(text.split(":"))))
    with suppress(ValueError, OverflowError):
        date = datetime.fromisoformat(text)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return math.nan


def with_fractions_as_times(keypoints: Keypoints, reading: Reading) -> Keypoints:
    """Without a time column, `times` holds the frame column. It is kept as times only if it has fractions."""
    if (keypoints.times[np.isfinite(keypoints.times)] % 1).any():
        return in_seconds(replace(keypoints, frames=np.full(len(keypoints), UNKNOWN)), "of frames", reading)
    return replace(keypoints, times=np.broadcast_to(np.nan, len(keypoints)))


def in_seconds(keypoints: Keypoints, title: str, reading: Reading) -> Keypoints:
    """Converts `times` from the unit in the column's title, or else the one that gives 1 to 1,000 frames per second."""
    times = np.where(np.isfinite(keypoints.times), keypoints.times, np.nan)
    clips, is_ordered = list(rows_by_text(keypoints.clips).values()), True
    for rows in clips:
        if len(rows := rows[np.isfinite(times[rows])]) and (keypoints.frames[rows] != UNKNOWN).all():
            _, first, frames = np.unique(keypoints.frames[rows], return_index=True, return_inverse=True)
            is_ordered &= bool((np.diff(times[rows[first]]) > 0).all())
            times[rows] = times[rows[first]][frames]  # the individuals of a frame may have been stamped one by one
    rate = frame_rate(*(times[rows] for rows in clips))
    if (found := _match(title)) and (stated := found[1]):
        unit = next(factor for spellings, factor in _UNITS.items() if re.fullmatch(spellings, stated))
    else:
        unit = next((factor for factor in _UNITS.values() if rate and 1 < rate / factor < 1000), 0.0)
    if rate and not (unit and is_ordered):
        unclear = "its unit is unclear. Call it time_s or time_ms"
        cause = unclear if is_ordered else "it does not increase with the frames"
        reading.findings.warnings.append(f"{keypoints.source}: the column {title} is not used, since {cause}")
    return replace(keypoints, times=times * (unit if unit and is_ordered else np.nan))
