"""Reads the face model that --face-model names, or that a model file holds."""

from pathlib import Path

from accelvision_common.errors import UserError, require
from accelvision_common.inference import Assets
from face3d.config import ICT
from face3d.morphable.face_model import FaceModel
from face3d.spec import FACE_MODEL, FaceModelRecord

KINDS = (
    f"{ICT}, which downloads ICT-FaceKit; an ICT-FaceKit folder; a face model in a .safetensors file; "
    "BFM_model_front.mat; or a folder with 01_MorphableModel.mat and the files that go with it"
)


def read_face_model(path: Path) -> FaceModel:
    from face3d.morphable import basel, download, ict  # they import SciPy, which an embedded face model does not need

    if path == ICT and not path.exists():
        return download.fetch_ict()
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


def load_face_model(record: FaceModelRecord | None, assets: Assets, path: Path | None) -> FaceModel:
    """The face model that a network was trained with: from `path` if that is given, else from the model file."""
    if record is None:
        if path is None:
            raise UserError("This model was converted without a face model. Give one with --face-model.")
        return read_face_model(path)
    if path is None and record.path is not None:
        path = record.path
        require(
            path.exists(),
            f"This model needs the licence-gated face model that was at {path}. Give its location with --face-model.",
        )
    source = path or "the model file"
    if path is None:
        model = FaceModel.from_bytes(assets()[FACE_MODEL].tobytes(), source, record.expression_names, record.licence)
    else:
        model = read_face_model(path)
    require(model.digest == record.digest, f"The face model in {source} is not the one that this model was made with.")
    return model
