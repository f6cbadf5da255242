"""Generated demo data: balls, crates and trees in a landscape. Their colours overlap, so shape matters too."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

_WIDTH, _HEIGHT = 128, 96
_COUNTS = {"train": 200, "val": 24, "test": 24}
_NAMES = ("sky", "ground", "ball", "crate", "tree")
_COLOURS = ((130, 175, 230), (125, 150, 85), (210, 80, 85), (185, 130, 60), (45, 105, 60))


def write_demo_data(folder: Path) -> None:
    for split_number, (split, count) in enumerate(_COUNTS.items()):
        for kind in ("images", "masks"):
            (folder / split / kind).mkdir(parents=True)
        for index in range(count):
            image, mask = _draw(np.random.default_rng([split_number, index]))
            image.save(folder / split / "images" / f"{index:03d}.png", compress_level=1)
            mask.save(folder / split / "masks" / f"{index:03d}.png")
    lines = (f"{name} {red} {green} {blue}\n" for name, (red, green, blue) in zip(_NAMES, _COLOURS, strict=True))
    (folder / "classes.txt").write_text("".join(lines), encoding="utf-8")


def _draw(rng: np.random.Generator) -> tuple[Image.Image, Image.Image]:
    image, mask = Image.new("RGB", (_WIDTH, _HEIGHT)), Image.new("L", (_WIDTH, _HEIGHT))

    def paint(name: str, corners: list[tuple[float, float]]) -> None:
        label = _NAMES.index(name)
        colour = (np.array(_COLOURS[label]) + rng.integers(-30, 31, 3)).clip(0, 255)
        ImageDraw.Draw(image).polygon(corners, fill=tuple(colour.tolist()))
        ImageDraw.Draw(mask).polygon(corners, fill=label)

    paint("sky", [(0, 0), (_WIDTH, 0), (_WIDTH, _HEIGHT), (0, _HEIGHT)])
    hills = [(float(x), rng.uniform(0.35, 0.55) * _HEIGHT) for x in np.linspace(0, _WIDTH, 5)]
    paint("ground", [*hills, (_WIDTH, _HEIGHT), (0, _HEIGHT)])
    for y in np.sort(rng.uniform(0.4, 0.9, rng.integers(3, 6))) * _HEIGHT:  # from far to near
        name, sides = (("ball", 24), ("crate", 4), ("tree", 3))[rng.integers(3)]
        x, radius = rng.uniform(0.1, 0.9) * _WIDTH, rng.uniform(10, 16) * (1 + 1 / sides)
        angles = 2 * np.pi * (np.arange(sides) + 0.5) / sides  # with a flat side at the bottom
        paint(name, [(x + radius * np.sin(angle), y + radius * np.cos(angle)) for angle in angles])
    grainy = np.asarray(image) + rng.normal(0, 6, (_HEIGHT, _WIDTH, 3))
    return Image.fromarray(grainy.clip(0, 255).astype(np.uint8)), mask
