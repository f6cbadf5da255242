"""Downloads ICT-FaceKit for --face-model ict, converts it once, and caches the result."""

import hashlib
import os
import shutil
import tempfile
import zlib
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.request import urlopen
from zipfile import BadZipFile, ZipFile

from filelock import FileLock

from accelvision_common.console import say
from accelvision_common.errors import UserError, require
from accelvision_common.io import cache_folder, replacing, sha256
from face3d.morphable.face_model import FaceModel
from face3d.morphable.ict import read_ict
from face3d.morphable.painted import painted_albedo

_REPOSITORY = "https://github.com/ICT-VGL/ICT-FaceKit"
_COMMIT = "da5f95a607f5e6b37755b38d3385d7f2853732e5"
_MIRROR = "ACCELVISION_ICT_URL"
_FOLDER = "FaceXModel"
# The `folder_digest` of that folder. GitHub does not promise that an archive's own bytes stay the same.
_SHA256 = "116339587ed4d3e625c2f423083eab911111ba800020dbad85034a10370c0c41"
_TIMEOUT = 60  # seconds without data
_HINT = f"Try again, or clone {_REPOSITORY} and give that folder as --face-model."


def fetch_ict() -> FaceModel:
    cached = cache_folder() / f"ict-facekit-{_COMMIT[:7]}.safetensors"
    if not cached.is_file():
        cached.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(cached.with_suffix(".lock")):  # the processes of a job all get here at once
            if not cached.is_file():
                model = _download(os.environ.get(_MIRROR) or f"{_REPOSITORY}/archive/{_COMMIT}.zip", cached.parent)
                with replacing(cached) as scratch:
                    model.write(scratch)
    try:
        return FaceModel.read(cached)
    except UserError as error:
        raise UserError(f"{error} Delete it to fetch it again.") from None


def _download(url: str, scratch_parent: Path) -> FaceModel:
    say(f"Fetching ICT-FaceKit (157 MB, MIT licence) from {url}. This happens once.")
    with tempfile.TemporaryDirectory(dir=scratch_parent) as scratch:
        archive, folder = Path(scratch, "kit.zip"), Path(scratch, _FOLDER)
        try:
            with urlopen(url, timeout=_TIMEOUT) as response, archive.open("wb") as file:
                shutil.copyfileobj(response, file)
            _unpack(archive, folder)
        except (OSError, ValueError, HTTPException, BadZipFile, zlib.error) as error:
            raise UserError(f"ICT-FaceKit could not be fetched from {url} ({error}). {_HINT}") from None
        require(
            folder_digest(folder) == _SHA256,
            f"The download from {url} is not ICT-FaceKit at commit {_COMMIT[:7]}: its hash differs. {_HINT}",
        )
        model = read_ict(folder)
    mean_albedo, albedo_basis = painted_albedo(model)
    return replace(model, mean_albedo=mean_albedo, albedo_basis=albedo_basis)


def _unpack(archive: Path, folder: Path) -> None:
    """Extract the files by their base names, so that none can be written outside `folder`."""
    folder.mkdir()
    with ZipFile(archive) as kit:
        for member in kit.infolist():
            path = PurePosixPath(member.filename)
            if path.parent.name == _FOLDER and path.suffix in (".obj", ".json") and "\\" not in path.name:
                with kit.open(member) as source, (folder / path.name).open("wb") as target:
                    shutil.copyfileobj(source, target)


def folder_digest(folder: Path) -> str:
    """The SHA-256 of what `sha256sum` prints for its files, in the order of their names' bytes."""
    names = sorted(path.name for path in folder.iterdir())
    lines = (f"{sha256(folder / name)}  {name}\n" for name in names)
    return hashlib.sha256("".join(lines).encode()).hexdigest()
