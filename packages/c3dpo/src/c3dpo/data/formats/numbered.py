"""Files of one image each, whose names may number the frames of a video: `run_000012_keypoints.json`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

_NUMBERED = re.compile(r"(.*?)(\d{1,18})(\D*)")


def series(files: Iterable[Path]) -> dict[Path, list[Path]]:
    """Groups the files whose names differ only in their last number. The key is their name without that number."""
    groups: dict[Path, list[tuple[int, Path]]] = defaultdict(list)
    for file in files:
        if found := _NUMBERED.fullmatch(file.stem):
            name = (found[1].rstrip("._- ") + found[3].removesuffix("_keypoints")).strip("._- ")
            groups[file.with_name((name or file.absolute().parent.name) + file.suffix)].append((int(found[2]), file))
    return {name: [file for _, file in sorted(group)] for name, group in groups.items() if len(group) > 1}


def frame_numbers(files: Sequence[Path]) -> dict[Path, int]:
    """The frame numbers of a series. Image ids are numbers too, so they must be evenly spaced or be called frames."""
    numbers = {file: int(found[2]) for file in files if (found := _NUMBERED.fullmatch(file.stem))}
    steps = Counter(later - earlier for earlier, later in pairwise(numbers.values()))
    is_even = 2 * max(steps.values(), default=0) >= steps.total()
    return numbers if is_even or "frame" in files[0].stem.lower() else {}
