"""Generated demo data: landscapes with red balls in domain A, and with yellow ones in domain B."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_SIDE = 64
_COUNTS = {"train": 160, "val": 24, "test": 24}
_BALL_COLOURS = {"A": (0.85, 0.12, 0.15), "B": (0.98, 0.80, 0.12)}


def write_demo_data(folder: Path) -> None:
    """The training images are unpaired. The other splits hold pairs, which `evaluate --paired` scores."""
    for split_number, (split, count) in enumerate(_COUNTS.items()):
        for side_number, (side, colour) in enumerate(_BALL_COLOURS.items()):
            (folder / f"{split}{side}").mkdir(parents=True)
            for index in range(count):
                scene = index + count * side_number if split == "train" else index
                pixels = _draw(np.random.default_rng([split_number, scene]), np.array(colour))
                Image.fromarray(pixels).save(folder / f"{split}{side}" / f"{scene:03d}.png")


def _draw(rng: np.random.Generator, ball_colour: NDArray[np.float64]) -> NDArray[np.uint8]:
    y, x = (np.mgrid[:_SIDE, :_SIDE, :1][:2] + 0.5) / _SIDE  # each (H, W, 1), from 0 to 1
    sky = rng.uniform((0.3, 0.5, 0.75), (0.5, 0.7, 0.95)) + 0.3 * y
    grass = rng.uniform((0.1, 0.4, 0.1), (0.3, 0.6, 0.3)) * (1.4 - 0.6 * y)
    horizon = rng.uniform(0.35, 0.65) + 0.06 * np.sin(rng.uniform(3, 8) * x + rng.uniform(0, 6))
    image = _blend(sky, grass, distance=y - horizon)
    for _ in range(rng.integers(1, 4)):
        (centre_x, centre_y), radius = rng.uniform(0.15, 0.85, 2), rng.uniform(0.12, 0.22)
        from_light = np.hypot(x - centre_x + radius / 3, y - centre_y + radius / 3) / radius
        ball = ball_colour * (1.1 - 0.35 * from_light) + 0.5 * np.exp(-14 * from_light**2)
        image = _blend(image, ball, distance=radius - np.hypot(x - centre_x, y - centre_y))
    return np.asarray(np.rint(255 * image.clip(0, 1)), np.uint8)


def _blend(
    below: NDArray[np.float64], above: NDArray[np.float64], distance: NDArray[np.float64]
) -> NDArray[np.float64]:
    """`above` where the signed `distance` is positive, with a soft edge of one pixel."""
    cover = (distance * _SIDE + 0.5).clip(0, 1)
    return np.asarray(below + cover * (above - below))
