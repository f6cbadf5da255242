"""A data set in a .zip file. It is unpacked once into the cache, so that every reader sees plain files."""

import hashlib
import lzma
import shutil
import stat
import zipfile
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath

from filelock import FileLock

from accelvision_common.atomic import PARTIAL, remove, replacing
from accelvision_common.console import say
from accelvision_common.data.archives import require_unpacks
from accelvision_common.data.cache import cache_folder
from accelvision_common.data.splits import SPLIT_OF, split_folders
from accelvision_common.errors import UserError, require

_MAX_FILES = 1_000_000
_ENCRYPTED, _UTF8 = 1 << 0, 1 << 11  # a member's flags
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, ValueError, OSError)

Members = dict[PurePosixPath, zipfile.ZipInfo]


def unpacked(path: Path) -> Path:
    """The folder with the archive's content, less any folders that only wrap it."""
    status = path.stat()
    folder = cache_folder() / "unpacked" / _digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    target = folder / path.name  # so that a message about a file names its archive
    if not target.is_dir():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".lock"):  # the processes of a job all come here at once
                if not target.is_dir():
                    _unpack(path, target)
        except OSError as error:
            raise UserError(
                f"Cannot unpack {path} into {folder}: {error.strerror}. Set XDG_CACHE_HOME, or unpack it yourself."
            ) from None
    while len(entries := list(target.iterdir())) == 1 and entries[0].is_dir():
        if entries[0].name.lower() in SPLIT_OF and not split_folders(entries[0]):
            break
        target = entries[0]
    return target


@lru_cache(maxsize=16)
def _digest(path: Path, *version: int) -> str:
    """Of the names, sizes and checksums that the archive lists, which are verified as it is unpacked."""
    with _open(path) as archive:
        listing = sorted((str(name), info.file_size, info.CRC) for name, info in _members(archive, path).items())
    return hashlib.sha256(ascii(listing).encode()).hexdigest()[:16]


def _open(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except _DAMAGE as error:
        raise UserError(f"{path} is not a whole .zip file ({error}).") from None


def _members(archive: zipfile.ZipFile, path: Path) -> Members:
    members: Members = {}
    for info in archive.infolist():
        written = info.filename
        if not info.flag_bits & _UTF8:  # macOS and Linux write UTF-8 without saying so
            with suppress(UnicodeError):
                written = written.encode("cp437").decode()
        written = written.replace("\\", "/")
        name = PurePosixPath(written.lstrip("/"))
        is_inside = ".." not in name.parts and not Path(name).anchor
        require(is_inside, f"{path} holds {written!r}, which would lie outside its folder.")
        if written.endswith("/") or not name.parts or any(part[0] == "." or part == "__MACOSX" for part in name.parts):
            continue
        require(not info.flag_bits & _ENCRYPTED, f"{path} is encrypted. Unpack it yourself, and give its folder.")
        require(not stat.S_ISLNK(info.external_attr >> 16), f"{path} holds a link, {name}. Pack the file itself.")
        require(members.setdefault(name, info) is info, f"{path} holds {name} twice.")
    require(members, f"{path} holds no files.")
    require(len(members) <= _MAX_FILES, f"{path} holds more than the limit of {_MAX_FILES:,} files.")
    # zipfile reads no more of a member than its stated size.
    require_unpacks(path, sum(info.file_size for info in members.values()))
    return members


def _unpack(path: Path, target: Path) -> None:
    say(f"Unpacking {path} into {target.parent}")
    for leftover in list(target.parent.glob(f"{PARTIAL}*")):
        remove(leftover)
    with _open(path) as archive, replacing(target) as scratch:
        for name, info in _members(archive, path).items():
            try:
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(info) as packed, (scratch / name).open("xb") as file:
                    shutil.copyfileobj(packed, file)
            except _DAMAGE as error:
                raise UserError(f"Cannot unpack {name} from {path} into {target.parent}: {error}") from None
