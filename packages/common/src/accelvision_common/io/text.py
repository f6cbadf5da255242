"""Reads text, JSON, XML and YAML files within the size limits. The parsers are given bytes, and decode them."""

import codecs
import gzip
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from accelvision_common.errors import UserError, require
from accelvision_common.io import limits
from accelvision_common.io.archives import read_gzip, require_whole_gzip


def read_bytes(path: Path, limit: int = limits.TEXT_BYTES) -> bytes:
    """The content of a file, unpacked if it is a .gz file."""
    try:
        _require_within(path, limit)
        return read_gzip(path) if path.suffix.lower() == ".gz" else path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path, limit: int = limits.TEXT_BYTES, errors: str = "strict") -> str:
    """UTF-8 or UTF-16 text. A byte order mark is dropped, and every line ends in \\n."""
    raw = read_bytes(path, limit)
    try:
        return raw.decode(_encoding(raw), errors).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}, is not UTF-8 text. Save the file as UTF-8.") from None


def read_lines(path: Path) -> Iterator[str]:
    """The lines of `read_text`, with their ends, without holding the file in memory."""
    packed = path.suffix.lower() == ".gz"
    try:
        _require_within(path, limits.TEXT_BYTES)
        if packed:
            require_whole_gzip(path)
        with gzip.open(path) if packed else path.open("rb") as file:
            encoding = _encoding(file.read(2))
            file.seek(0)
            with io.TextIOWrapper(file, encoding) as lines:
                yield from lines
    except (OSError, UnicodeError):
        read_text(path)  # which names the cause, and its line
        raise UserError(f"Cannot read {path}: it changed meanwhile.") from None


def _require_within(path: Path, limit: int) -> None:
    size = path.stat().st_size
    require(size <= limit, f"{path} is {limits.size_text(size)}, and the limit is {limits.size_text(limit)}.")


def _encoding(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Without its mark, UTF-16 shows by the zero byte beside a first character that is ASCII.
    return ("utf-16-le" if raw[0] else "utf-16-be") if raw[:2].count(0) == 1 and len(raw) > 1 else "utf-8-sig"


def load_json(path: Path, limit: int = limits.TEXT_BYTES, errors: str = "strict") -> Any:
    """With `errors` other than strict, text that is not UTF-8 is accepted, for callers that need only the numbers."""
    try:
        return json.loads(read_bytes(path, limit) if errors == "strict" else read_text(path, limit, errors))
    except UnicodeError:
        raise UserError(f"{path}: is not UTF-8 text. Save the file as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON ({error})") from None


def load_xml(path: Path, limit: int = limits.TEXT_BYTES, errors: str = "strict") -> ElementTree.Element:
    """With `errors` other than strict, bytes that are not UTF-8 are replaced, whatever the file declares."""
    raw = read_bytes(path, limit) if errors == "strict" else read_text(path, limit, "replace").encode()
    require(b"<!ENTITY" not in raw.replace(b"\0", b""), f"{path}: declares XML entities, which could fill the memory")
    # An editor that saves as UTF-16 leaves the declaration as it was, so the byte order mark takes precedence.
    encoding = "utf-16" if _encoding(raw) == "utf-16" else None if errors == "strict" else "utf-8"
    try:
        return ElementTree.fromstring(raw.lstrip(), ElementTree.XMLParser(encoding=encoding))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path}: not valid XML in UTF-8, UTF-16 or a declared one-byte encoding ({error})") from None


def load_yaml(path: Path, loader: type[yaml.SafeLoader] = yaml.SafeLoader) -> Any:
    """The plain data in a YAML file. Nothing in it is executed."""
    text = read_bytes(path, limits.ANNOTATION_BYTES)
    try:
        _require_modest(text, path)
        _require_unique_keys(yaml.compose(text, yaml.SafeLoader), path)
        return yaml.load(text, loader)
    except (yaml.YAMLError, ValueError) as error:  # the latter for a date such as 2024-13-01
        raise UserError(f"{path} is not plain, valid YAML: {error}") from None


def _require_unique_keys(node: yaml.Node | None, path: Path) -> None:
    """YAML forbids a repeated key, and PyYAML keeps the last without a word."""
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _require_unique_keys(item, path)
    elif isinstance(node, yaml.MappingNode):
        lines: dict[tuple[str, str], int] = {}
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                line, earlier = key.start_mark.line + 1, lines.get((key.tag, key.value))
                require(not earlier, f"{path} sets {key.value} twice, on lines {earlier} and {line}. Keep one of them.")
                lines[key.tag, key.value] = line
            _require_unique_keys(value, path)


def _require_modest(text: bytes, path: Path) -> None:
    """Count depth and values from the parser's events, since a few aliases can stand for billions of values."""
    total = 0
    sizes: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, total))
            sizes[event.anchor] = limits.YAML_VALUES  # an alias to it from inside would never end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = total - before
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        require(len(unclosed) <= limits.YAML_DEPTH, f"{path} is nested deeper than the limit of {limits.YAML_DEPTH}.")
        require(total <= limits.YAML_VALUES, f"{path} expands to more than the limit of {limits.YAML_VALUES:,} values.")
