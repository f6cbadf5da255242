"""Reading the annotation files that lie among a data set's pictures. Each file's format is told from the file."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from accelvision_common.data import limits
from accelvision_common.data.annotations import Frame
from accelvision_common.data.annotations.folder import Folder, has_mark
from accelvision_common.data.annotations.formats import labelme
from accelvision_common.data.images import BadSample, ImageFile
from accelvision_common.data.paths import Missing
from east.data import curved, lines, paddle
from east.data.annotations import Annotation, from_outlines, from_shapes, read_annotation
from east.data.pages import Entry


class Reader:
    suffixes: tuple[str, ...] = (".txt", ".json", ".gt", ".csv", ".tsv", ".mat", ".xml")
    affix = r"^(poly_)?gt_|^000(?=\d{4}$)"
    """What an annotation's name may have before its picture's. The zeros are in CTW1500's test set."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    def files(self) -> list[Path]:
        """Of the XML files only CTW1500's, since VOC's and CVAT's are read as whole data sets."""
        found = self.folder.files(*self.suffixes)
        return [file for file in found if file.suffix.lower() != ".xml" or has_mark(file, rb"<Annotations>")]

    def text(self, path: Path, limit: int = limits.ANNOTATION_BYTES) -> str:
        return read_annotation(path, limit)

    def read(self, path: Path, frame: Frame) -> Annotation:
        """The annotation of one picture."""
        match path.suffix.lower():
            case ".gt":
                return Annotation(lines.parse_td500(self.text(path), path), "MSRA-TD500", upright=False)
            case ".mat":
                return from_outlines(curved.read_total_text_mat(path), "Total-Text", frame)
            case ".xml":
                return from_outlines(curved.read_ctw1500(path), "CTW1500", frame)
            case ".json" if has_mark(path, rb"[!-~]"):
                return from_shapes(labelme.read_labelme(path, errors="surrogateescape"), "LabelMe", frame)
        if curved.TOTAL_TEXT.search(text := self.text(path)):
            return from_outlines(curved.parse_total_text(text, path), "Total-Text", frame)
        return from_outlines(lines.parse_lines(text, path), "ICDAR or MTWI", frame)

    def list_text(self, path: Path) -> str | None:
        """The text of a PaddleOCR list, and None for any other file."""
        try:
            text = self.text(path, limits.TEXT_BYTES) if path.suffix.lower() == ".txt" else ""
        except BadSample:
            if path.name.lower() == "label.txt":
                raise
            return None
        return text if paddle.is_list(text) else None

    def from_list(self, path: Path, text: str) -> Iterator[Entry]:
        rows = list(paddle.split_list(text))
        for (number, _, boxes), file in zip(rows, self.listed(path, [name for _, name, _ in rows]), strict=True):
            place = f"{path}, line {number}"
            if isinstance(file.source, Missing):
                file = ImageFile(file.name, Missing(f"{place}: {file.source.written}", file.source.reason))
            yield Entry(file, partial(self.read_boxes, boxes, place))

    def listed(self, path: Path, names: list[str]) -> list[ImageFile]:
        # PPOCRLabel starts each path with the name of the list's own folder.
        starts = (path.parent, path.resolve().parent.parent)
        return self.folder.resolver.images(names, *starts, split=self.folder.split(path, by_name=True))

    def read_boxes(self, boxes: str, place: str, frame: Frame) -> Annotation:
        return from_outlines(paddle.parse_boxes(boxes, place), "PaddleOCR", frame)

    def picture_of(self, path: Path) -> ImageFile | None:
        """What a LabelMe file that is not named after its picture points to, or embeds."""
        try:
            is_labelme = path.suffix.lower() == ".json" and has_mark(path, labelme.MARK)
            return labelme.find_picture(self.folder, path) if is_labelme else None
        except BadSample:
            return None
