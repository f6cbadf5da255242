"""Draws contact sheets of sample images."""

from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw, ImageFont

_GAP, _TITLE_HEIGHT = 4, 18  # pixels


def contact_sheet(rows: Mapping[str, Sequence[Image.Image]], cell: int = 128) -> Image.Image:
    """Draw a titled row for each entry, with every image scaled to fit a square of `cell` pixels."""
    columns = max(map(len, rows.values()))
    row_height = _TITLE_HEIGHT + cell + _GAP
    sheet = Image.new("RGB", (_GAP + columns * (cell + _GAP), len(rows) * row_height), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(size=12)
    for row, (title, images) in enumerate(rows.items()):
        pen.text((_GAP, row * row_height + 2), title, fill="black", font=font)
        for column, image in enumerate(images):
            corner = (_GAP + column * (cell + _GAP), row * row_height + _TITLE_HEIGHT)
            scale = cell / max(image.size)
            size = (max(round(image.width * scale), 1), max(round(image.height * scale), 1))
            sheet.paste(image.convert("RGB").resize(size, Image.Resampling.BICUBIC), corner)
    return sheet
