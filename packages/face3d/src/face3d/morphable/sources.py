"""What --face-model takes."""

from pathlib import Path

from accelvision_common.errors import UserError, require
from face3d.config import ICT
from face3d.morphable import basel, ict
from face3d.morphable.download import fetch_ict
from face3d.morphable.face_model import FaceModel

KINDS = (
    f"{ICT}, which downloads ICT-FaceKit; a folder with that; a face model in a .safetensors file; {basel.FRONT}; "
    f"or a folder with {basel.RAW} and the files that go with it"
)


def read_face_model(path: Path) -> FaceModel:
    if path == ICT and not path.exists():
        return fetch_ict()
    path = path.expanduser().absolute()
    require(path.exists(), f"The face model {path} does not exist. --face-model takes {KINDS}.")
    if path.is_file() and path.suffix.lower() == ".safetensors":
        return FaceModel.read(path)
    if path.name == basel.RAW:
        return basel.read_raw(path.parent)
    if path.is_file() and path.suffix.lower() == ".mat":
        return basel.read_front(path)
    if (path / basel.FRONT).is_file():
        return basel.read_front(path / basel.FRONT)
    if (path / basel.RAW).is_file():
        return basel.read_raw(path)
    for folder in (path, path / "FaceXModel"):
        if (folder / ict.NEUTRAL).is_file():
            return ict.read_ict(folder)
    raise UserError(f"{path} is not a face model. --face-model takes {KINDS}.")
