"""The pages of PDF files, as inputs of `predict`."""

import io
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from accelvision_common.api import BadSample, ImageFile
from accelvision_common.inference import Inputs, Source
from accelvision_common.io import limits

SUFFIX = ".pdf"

_POINTS_PER_INCH = 72
_LOCK = threading.Lock()  # PDFium is not thread-safe, even for different files


def with_pdf_pages(inputs: Inputs, dpi: int) -> Inputs:
    """Replace each PDF among the sources by its pages, named NAME.page-0001 and so on."""
    sources, unreadable, noun = [], list(inputs.unreadable), inputs.noun
    for source in inputs.sources:
        if source.path is None or source.path.suffix.lower() != SUFFIX:
            sources.append(source)
            continue
        noun = inputs.noun.replace("images", "images or pages")
        try:
            with _opened(source.path) as document:
                count = len(document)
        except BadSample as error:
            unreadable.append(str(error))
            continue
        for number in range(1, count + 1):
            name = f"{PurePosixPath(source.name).with_suffix('')}.page-{number:04d}.png"
            file = ImageFile(name, _Page(source.path, number, dpi))
            sources.append(Source(name, file.location, file, source.path))
    return replace(inputs, sources=sources, noun=noun, unreadable=unreadable)


@dataclass(frozen=True)
class _Page:
    path: Path
    number: int
    dpi: int

    def __call__(self) -> bytes:
        """The page as a viewer shows it, with its rotation and its filled-in forms."""
        scale, encoded = self.dpi / _POINTS_PER_INCH, io.BytesIO()
        with _opened(self.path) as document:
            document.init_forms()
            page = document[self.number - 1]
            if page.get_width() * page.get_height() * scale**2 > limits.PIXELS:
                raise BadSample(f"{self}: has more than {limits.PIXELS:,} pixels at --dpi {self.dpi}. Lower --dpi")
            with closing(page.render(scale=scale)) as bitmap:
                bitmap.to_pil().save(encoded, "BMP")
        return encoded.getvalue()

    def __str__(self) -> str:
        return f"{self.path}, page {self.number}"


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import pypdfium2
    except ImportError:
        raise BadSample(f"{path}: PDF needs the pdf extra: pip install pypdfium2") from None
    try:
        with _LOCK, closing(pypdfium2.PdfDocument(path)) as document:
            yield document
    except (pypdfium2.PdfiumError, OSError) as error:
        raise BadSample(f"{path}: cannot be read as a PDF ({error})") from None
