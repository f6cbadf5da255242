"""Unpacks a zipped data set once into the cache, so that every reader sees plain files."""

import hashlib
import lzma
import shutil
import stat
import struct
import zipfile
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath

from filelock import FileLock

from accelvision_common.console import say
from accelvision_common.errors import UserError, require
from accelvision_common.io import limits
from accelvision_common.io.atomic import PARTIAL, remove, replacing
from accelvision_common.io.cache import cache_folder

_ADVICE = "Unpack it yourself, and give its folder."
_MAX_FILES = 1_000_000
_ENCRYPTED, _UTF8 = 1 << 0, 1 << 11  # a member's flags
_UNICODE_PATH = 0x7075  # the id of an extra field
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_READ_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, ValueError, OSError)

Members = dict[PurePosixPath, zipfile.ZipInfo]


def unpacked(path: Path) -> Path:
    """The folder in the cache that holds the archive's content."""
    status = path.stat()
    folder = cache_folder() / "unpacked" / _digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    target = folder / path.name  # so that a message about a file names its archive
    if not target.is_dir():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".lock"):  # all the processes of a job unpack at the same time
                if not target.is_dir():
                    _unpack(path, target)
        except OSError as error:
            raise UserError(
                f"Cannot unpack {path} into {folder}: {error.strerror}. Set XDG_CACHE_HOME, or unpack it yourself."
            ) from None
    return target


@lru_cache(maxsize=16)
def _digest(path: Path, *version: int) -> str:
    """A digest of the listed names, sizes and checksums. `version` is the file's size and times, for `lru_cache`."""
    with _open(path) as archive:
        if legacy := next(filter(_has_legacy_name, archive.infolist()), None):
            say(
                f"Warning: {path} does not say in which encoding its file names are, so {legacy.filename} may be "
                f"misspelt. If files are then missing, that is the cause: {_ADVICE}"
            )
        listing = sorted((str(name), info.file_size, info.CRC) for name, info in _members(archive, path).items())
    return hashlib.sha256(ascii(listing).encode()).hexdigest()[:16]


def _open(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except _READ_ERRORS as error:
        raise UserError(f"{path} is not a complete .zip file ({error}).") from None


def _name(info: zipfile.ZipInfo) -> str:
    """The member's name. UTF-8 is used if the name is valid UTF-8, or has Info-ZIP's Unicode Path field."""
    if info.flag_bits & _UTF8 or info.filename != info.orig_filename:
        return info.filename
    raw, extra = info.filename.encode("cp437"), info.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and extra[5:9] == struct.pack("<I", zlib.crc32(raw)):
            raw = extra[9 : 4 + size]
        extra = extra[4 + size :]
    with suppress(UnicodeError):
        return raw.decode()
    return info.filename


def _has_legacy_name(info: zipfile.ZipInfo) -> bool:
    return not info.flag_bits & _UTF8 and not info.filename.isascii() and _name(info) == info.orig_filename


def _members(archive: zipfile.ZipFile, path: Path) -> Members:
    members: Members = {}
    for info in archive.infolist():
        written = _name(info).replace("\\", "/")
        name = PurePosixPath(written.lstrip("/"))
        is_inside = ".." not in name.parts and not Path(name).anchor
        require(is_inside, f"{path} holds {written!r}, which would lie outside its folder.")
        if written.endswith("/") or not name.parts or any(part[0] == "." or part == "__MACOSX" for part in name.parts):
            continue
        require(not info.flag_bits & _ENCRYPTED, f"{path} is encrypted. {_ADVICE}")
        method = zipfile.compressor_names.get(info.compress_type, "an unknown method")  # type: ignore[attr-defined]
        require(info.compress_type in _METHODS, f"{path} is compressed with {method}, which is not read. {_ADVICE}")
        require(not stat.S_ISLNK(info.external_attr >> 16), f"{path} holds a link, {name}. Pack the file itself.")
        require(members.setdefault(name, info) is info, f"{path} holds {name} twice.")
    require(members, f"{path} holds no files.")
    require(len(members) <= _MAX_FILES, f"{path} holds more than the limit of {_MAX_FILES:,} files.")
    return members


def _unpack(path: Path, target: Path) -> None:
    say(f"Unpacking {path} into {target.parent}")
    for leftover in list(target.parent.glob(f"{PARTIAL}*")):
        remove(leftover)
    with _open(path) as archive, replacing(target) as scratch:
        members = _members(archive, path)
        # zipfile reads no more of a member than its stated size.
        size, free = sum(info.file_size for info in members.values()), shutil.disk_usage(target.parent).free
        require(
            size <= free,
            f"{path} unpacks to {limits.size_text(size)}, and {target.parent} has {limits.size_text(free)} of free "
            "space. Free some, or set XDG_CACHE_HOME to a folder on a larger disk.",
        )
        for name, info in members.items():
            try:
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(info) as packed, (scratch / name).open("xb") as file:
                    shutil.copyfileobj(packed, file)
            except _READ_ERRORS as error:
                raise UserError(f"Cannot unpack {name} from {path} into {target.parent}: {error}") from None
