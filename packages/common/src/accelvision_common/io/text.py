"""Reads text, JSON, XML and YAML files within the size limits. The parsers are given bytes, and decode them."""

import codecs
import io
import json
from collections.abc import Iterator
from gzip import GzipFile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from accelvision_common.errors import UserError, require
from accelvision_common.io import limits
from accelvision_common.io.archives import open_gzip


def read_bytes(path: Path, limit: int = limits.TEXT_BYTES) -> bytes:
    """The content of a file, unpacked if it is a .gz file."""
    try:
        with _open(path, limit) as file:
            return file.read()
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
    """Yield the lines of `read_text`, with their line endings, without holding the file in memory."""
    try:
        with _open(path, limits.TEXT_BYTES) as file:
            encoding = _encoding(file.read(2))
            file.seek(0)
            with io.TextIOWrapper(file, encoding) as lines:
                yield from lines
    except (OSError, UnicodeError):
        read_text(path)  # raises an error that names the cause and the line
        raise UserError(f"Cannot read {path}: it changed while it was being read.") from None


def _open(path: Path, limit: int) -> GzipFile | io.BufferedReader:
    size = path.stat().st_size
    require(size <= limit, f"{path} is {limits.size_text(size)}, and the limit is {limits.size_text(limit)}.")
    return open_gzip(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _encoding(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Without a byte order mark, UTF-16 is recognised by the zero byte in a first character that is ASCII.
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


def load_yaml(path: Path, loader: type[yaml.SafeLoader | yaml.BaseLoader] = yaml.SafeLoader) -> Any:
    """The plain data in a YAML file. Nothing in it is executed."""
    # Not the C loader, which refuses the escapes that stand for a file name that is not UTF-8.
    checked = type("CheckedLoader", (_CheckedComposer, loader), {"path": path, "node_sizes": {}})
    try:
        return yaml.load(read_bytes(path, limits.ANNOTATION_BYTES), checked)
    except (yaml.YAMLError, ValueError) as error:  # a date such as 2024-13-01 raises ValueError
        raise UserError(f"{path} is not plain, valid YAML: {error}") from None


class _CheckedComposer(yaml.composer.Composer):
    """Applies the limits while a file is parsed, and refuses repeated keys, of which PyYAML would keep the last."""

    path: Path
    node_sizes: dict[yaml.Node, int]
    """The number of values in each finished node. A few aliases can stand for billions of values."""
    depth = total = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        path, max_values = self.path, limits.YAML_VALUES
        require(self.depth <= limits.YAML_DEPTH, f"{path} is nested deeper than the limit of {limits.YAML_DEPTH}.")
        is_alias, before = self.check_event(yaml.AliasEvent), self.total  # type: ignore[attr-defined]
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        # An alias of an unfinished node is a cycle, which never ends.
        self.total += self.node_sizes.get(node, max_values + 1) if is_alias else 1
        require(self.total <= max_values, f"{path} expands to more than the limit of {max_values:,} values.")
        self.node_sizes[node] = self.total - before
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[tuple[str, str], int] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                line, first = key.start_mark.line + 1, lines.get((key.tag, key.value))
                require(not first, f"{self.path} sets {key.value} twice, on lines {first} and {line}. Keep only one.")
                lines[key.tag, key.value] = line
        return node
