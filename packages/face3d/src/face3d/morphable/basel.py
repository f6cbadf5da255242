"""The Basel Face Model 2009 with the expressions of Guo et al., as the original arranges them.

Every index in these files counts from 1, and most are stored as floats.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy.io import loadmat, whosmat

from accelvision_common.errors import UserError, require
from accelvision_common.io import read_text, require_unpacks
from face3d.morphable.face_model import Array, FaceModel

FRONT, RAW = "BFM_model_front.mat", "01_MorphableModel.mat"

_REQUIRED_FILES = ("Exp_Pca.bin", "std_exp.txt", "BFM_front_idx.mat", "BFM_exp_idx.mat", "facemodel_info.mat")
_TOPOLOGY = ("tri", "keypoints", "skinmask", "frontmask2_idx", "tri_mask2")
_MODES, _EXPRESSIONS = 80, 64  # the numbers that the original keeps
_MICROMETRES = 1e5  # per decimetre


def read_front(path: Path) -> FaceModel:
    fields = _read_mat(path, "meanshape", "meantex", "idBase", "exBase", "texBase", *_TOPOLOGY)
    with _reporting_mismatch(path):
        return _assemble(fields, path)


def read_raw(folder: Path) -> FaceModel:
    missing = [name for name in _REQUIRED_FILES if not (folder / name).is_file()]
    require(
        not missing,
        f"{folder} has {RAW}, and also needs {', '.join(missing)}. Exp_Pca.bin is that of Guo et al.; "
        "the others are in the BFM folder of Deep3DFaceRecon_pytorch.",
    )
    raw = _read_mat(folder / RAW, "shapeMU", "shapePC", "shapeEV", "texMU", "texPC", "texEV")
    with _reporting_mismatch(folder):
        # The expressions cover fewer vertices than the raw model, and the original uses fewer still.
        of_expressions = _indices(_read_mat(folder / "BFM_front_idx.mat", "idx")["idx"])
        of_raw = _indices(_read_mat(folder / "BFM_exp_idx.mat", "trimIndex")["trimIndex"])[of_expressions]
        fields = {
            "meanshape": raw["shapeMU"].reshape(-1, 3)[of_raw] / _MICROMETRES,
            "meantex": raw["texMU"].reshape(-1, 3)[of_raw],
            "idBase": _scaled(raw["shapePC"], raw["shapeEV"], of_raw, _MODES) / _MICROMETRES,
            "exBase": _scaled(*_read_expressions(folder), of_expressions, _EXPRESSIONS) / _MICROMETRES,
            "texBase": _scaled(raw["texPC"], raw["texEV"], of_raw, _MODES),
        }
        return _assemble(fields | _read_mat(folder / "facemodel_info.mat", *_TOPOLOGY), folder)


def _assemble(fields: Mapping[str, Array], source: Path) -> FaceModel:
    mean = fields["meanshape"].reshape(-1, 3).astype(np.float64)
    triangles = _indices(fields["tri"]).reshape(-1, 3)
    # These triangles index the list of inner vertices. The original wrongly applies them to the whole mesh.
    inner = _indices(fields["frontmask2_idx"])[_indices(fields["tri_mask2"])].reshape(-1, 3)
    inner_corners = set(map(frozenset, inner.tolist()))
    arrays = {
        "mean_shape": mean - mean.mean(axis=0),
        "id_basis": fields["idBase"].reshape(len(mean), 3, -1),
        "exp_basis": fields["exBase"].reshape(len(mean), 3, -1),
        "mean_albedo": fields["meantex"].reshape(-1, 3),
        "albedo_basis": fields["texBase"].reshape(len(mean), 3, -1),
        "triangles": triangles,
        "face_triangles": np.array([frozenset(corners) in inner_corners for corners in triangles.tolist()]),
        "landmarks": _indices(fields["keypoints"]),
        "skin_mask": fields["skinmask"].ravel(),
    }
    require(arrays["face_triangles"].any(), f"In {source}, none of the triangles of tri_mask2 is among those of tri.")
    return FaceModel.of(arrays, source, licence="Basel Face Model 2009", gated_at=source)


def _scaled(components: Array, deviations: Array, vertices: Array, most: int) -> Array:
    """(vertices, 3, modes) from (3 N, K), in units of one standard deviation."""
    kept = components[:, :most]
    return np.asarray(kept.reshape(-1, 3, kept.shape[1])[vertices] * deviations.ravel()[: kept.shape[1]])


def _read_expressions(folder: Path) -> tuple[Array, Array]:
    """Exp_Pca.bin holds the count K, then a mean that is not used, then K rows."""
    (count,) = np.fromfile(folder / "Exp_Pca.bin", "<i4", count=1)
    rows = np.fromfile(folder / "Exp_Pca.bin", "<f4", offset=4).reshape(int(count) + 1, -1)
    return rows[1:].T, np.array(read_text(folder / "std_exp.txt").split(), np.float32)


def _indices(stored: Array) -> Array:
    if stored.min() < 1:
        raise ValueError("an index is below 1")
    return stored.astype(np.int64).ravel() - 1


def _read_mat(path: Path, *names: str) -> dict[str, Array]:
    try:
        listed = {name: (shape, kind) for name, shape, kind in whosmat(path) if name in names}
        require(
            len(listed) == len(names),
            f"{path} is not a file of the Basel model: it lacks {', '.join(sorted(set(names) - set(listed)))}.",
        )
        require_unpacks(path, sum(8 * math.prod(shape) for shape, _ in listed.values()))
        contents = loadmat(path, variable_names=names)
    except UserError:
        raise
    except Exception as error:  # SciPy raises many types for a file that is truncated
        raise UserError(f"{path} is not a complete MATLAB file of version 7 or earlier ({error}).") from None
    return {name: np.asarray(contents[name]) for name in names}


@contextmanager
def _reporting_mismatch(source: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, IndexError, TypeError) as error:
        raise UserError(f"The parts of the Basel model in {source} do not fit together ({error}).") from None
