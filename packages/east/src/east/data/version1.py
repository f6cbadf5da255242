"""How annotations are read under data version 1, faults included. Stored runs depend on it, so it never changes."""

from pathlib import Path, PurePosixPath
from typing import Any

from accelvision_common.data import limits
from accelvision_common.data.annotations import Frame
from accelvision_common.data.annotations.formats.labelme import Embedded
from accelvision_common.data.annotations.parsing import load_text
from accelvision_common.data.images import BadSample, ImageFile
from east.data import lines, paddle
from east.data.annotations import Annotation, is_dont_care, outline
from east.data.formats import Reader

_OUTLINE_SHAPES = ("polygon", "rectangle", "rotation", "oriented_rectangle")
_OTHER_SHAPES = ("point", "points", "line", "linestrip", "circle", "mask")
_MIN_POLYGON_NUMBERS = 14
_LABELME_BYTES = 8 * limits.ANNOTATION_BYTES


class Version1Reader(Reader):
    """Pictures are taken upright whatever their labels fit, and a line is cut to its first four points."""

    suffixes = (".txt", ".json", ".gt")
    affix = "^gt_"

    def text(self, path: Path, limit: int = limits.ANNOTATION_BYTES) -> str:
        return load_text(path, _LABELME_BYTES if path.suffix.lower() == ".json" else limit)

    def read(self, path: Path, frame: Frame) -> Annotation:
        if path.suffix.lower() == ".gt":
            return super().read(path, frame)
        text = self.text(path)
        if path.suffix.lower() == ".json" and text.strip():
            return _labelme(paddle.parse_json(text, path), path)
        rows = lines.split_lines(text, path)
        if rows and all(len(row.numbers) >= _MIN_POLYGON_NUMBERS for row in rows):
            raise BadSample(f"{path}: its lines hold more than four points, which only a new run reads")
        has_quads = any(len(row.numbers) >= 8 for row in rows)
        return Annotation([lines.box(row, has_quads) for row in rows], "ICDAR or MTWI")

    def listed(self, path: Path, names: list[str]) -> list[ImageFile]:
        return [_picture_near(path, name) for name in names]

    def read_boxes(self, boxes: str, place: str, frame: Frame) -> Annotation:
        return Annotation(paddle.parse_boxes(boxes, place), "PaddleOCR")

    def picture_of(self, path: Path) -> ImageFile | None:
        try:
            document = paddle.parse_json(self.text(path), path) if path.suffix.lower() == ".json" else None
        except BadSample:
            return None
        if not isinstance(document, dict) or "shapes" not in document:
            return None
        file = _picture_near(path, str(document.get("imagePath")))
        if Path(file.location).is_file():
            return file
        return ImageFile(file.name, Embedded(path)) if document.get("imageData") else None


def _labelme(document: Any, source: Path) -> Annotation:
    if not isinstance(document, dict) or "shapes" not in document:
        raise BadSample(f"{source}: not a LabelMe file, since it has no `shapes`")
    shapes, outlines = paddle.with_points(document["shapes"], source), []
    for number, shape in enumerate(shapes, 1):
        place, kind = f"{source}, shape {number}", str(shape.get("shape_type") or "polygon").strip().lower()
        if kind in _OUTLINE_SHAPES:
            ignored = is_dont_care(shape.get("label")) or paddle.is_difficult(shape)
            outlines.append(outline(shape["points"], ignored, place))
        elif kind not in _OTHER_SHAPES:
            raise BadSample(f"{place}: LabelMe has no shape_type {kind!r}")
    return Annotation(outlines, "LabelMe", len(shapes) - len(outlines))


def _picture_near(path: Path, written: str) -> ImageFile:
    name = PurePosixPath(written.strip().replace("\\", "/"))
    places = (path.parent / name, path.resolve().parent.parent / name, path.parent / name.name)
    return ImageFile(str(name), next((place for place in places if place.is_file()), places[0]))
