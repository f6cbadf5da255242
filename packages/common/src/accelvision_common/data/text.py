"""Text files, as editors and spreadsheets really save them."""

import codecs
from pathlib import Path

from accelvision_common.errors import UserError


def read_text(path: Path) -> str:
    """UTF-8 or, with its byte order mark, UTF-16. The mark is dropped and every line ends in \\n."""
    try:
        raw = path.read_bytes()
        text = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}, is not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
