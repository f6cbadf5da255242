import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from scipy.io import savemat

from accelvision_common.errors import UserError
from face3d.geometry.alignment import TEMPLATE
from face3d.geometry.landmarks import MEAN_FACE, five_points, invalid_reason
from face3d.morphable.generated import generate_head
from face3d.morphable.sources import read_face_model
from tests.face3d.support import basel_fields, tiny_model, write_basel

MODEL = tiny_model()


def assert_same_model(got, expected, names, atol=1e-5):
    for name in names.split():
        np.testing.assert_allclose(*(getattr(model, name).astype(float) for model in (got, expected)), atol=atol)


def test_our_format_round_trips():
    MODEL.write(Path("model.safetensors"))
    read = read_face_model(Path("model.safetensors"))
    assert (read.digest, read.expression_names, read.gated_at) == (MODEL.digest, ("smile", "frown"), None)
    assert tiny_model(mean_shape=MEAN_FACE + 1e-3).digest != MODEL.digest


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"triangles": np.array([[0, 1, 68]])}, "indices from 0 to 67"),
        ({"id_basis": np.zeros((67, 3, 2))}, r"id_basis is \[67, 3, 2\], and must be \[68, 3, 2\]"),
        ({"mean_shape": 10 * MEAN_FACE}, "decimetres"),
        ({"mean_albedo": np.full((68, 3), np.nan)}, "not finite"),
        ({"exp_basis": np.zeros((68, 3, 5))}, "names 2 expressions, and has 5"),
        ({"uv": np.zeros((4, 2))}, "both uv and uv_triangles"),
    ],
)
def test_a_faulty_model_is_refused(change, message):
    with pytest.raises(UserError, match=message):
        tiny_model(**change)


@pytest.mark.parametrize("name", ["x.safetensors", "x.mat", "x.obj"])
def test_a_file_that_is_no_model_is_refused(name):
    Path(name).write_bytes(b"not a model" * 20)
    with pytest.raises(UserError, match=name):
        read_face_model(Path(name))
    savemat("other.mat", {"tri": np.ones((1, 3))})
    with pytest.raises(UserError, match="lacks exBase"):
        read_face_model(Path("other.mat"))


def test_geometry_alone_gets_an_albedo_and_masks():
    head = generate_head()
    geometry = ("mean_shape", "id_basis", "exp_basis", "triangles", "landmarks")
    save_file({name: getattr(head, name) for name in geometry}, "bare.safetensors")
    model = read_face_model(Path("bare.safetensors"))
    assert model.face_triangles.all()
    assert model.skin_mask[model.landmarks[30]]
    assert not model.skin_mask[model.landmarks[[19, 37, 51, 8]]].any()
    brightness = model.mean_albedo.mean(axis=1)
    assert brightness[model.landmarks[19]] < brightness[model.skin_mask].min() - 30


def test_the_basel_front_file_is_centred_gated_and_has_its_inner_triangles_mapped():
    Path("BFM").mkdir()
    write_basel("BFM/BFM_model_front.mat", MODEL)
    model = read_face_model(Path("BFM"))
    assert_same_model(model, MODEL, "id_basis exp_basis albedo_basis triangles face_triangles landmarks skin_mask")
    np.testing.assert_allclose(model.mean_shape, MEAN_FACE - MEAN_FACE.mean(axis=0), atol=1e-6)
    assert model.gated_at == Path("BFM/BFM_model_front.mat").absolute()


def test_the_raw_basel_files_give_the_front_file():
    rng, front, folder = np.random.default_rng(0), basel_fields(MODEL), Path()
    trimmed, kept = rng.permutation(90)[:80], rng.permutation(80)[:68]

    def scattered(name, places, count, unit=1.0):
        whole = rng.normal(size=(count, 3, front[name].size // (68 * 3)))
        whole[places] = unit * front[name].reshape(68, 3, -1)
        return whole.reshape(3 * count, -1)

    deviations = np.array([2.0, 3.0, 5.0])
    raw = {
        "shapeMU": scattered("meanshape", trimmed[kept], 90, 1e5),
        "shapePC": scattered("idBase", trimmed[kept], 90, 1e5) / deviations,
        "shapeEV": deviations[:, None],
        "texMU": scattered("meantex", trimmed[kept], 90),
        "texPC": scattered("texBase", trimmed[kept], 90) / deviations[:2],
        "texEV": deviations[:2, None],
    }
    savemat("01_MorphableModel.mat", raw)
    with pytest.raises(UserError, match=r"also needs Exp_Pca\.bin, std_exp\.txt"):
        read_face_model(folder)
    rows = np.vstack([np.ones(240), (scattered("exBase", kept, 80, 1e5) / deviations[1:]).T])
    Path("Exp_Pca.bin").write_bytes(np.array(2, "<i4").tobytes() + rows.astype("<f4").tobytes())
    np.savetxt("std_exp.txt", deviations[1:])
    savemat("BFM_front_idx.mat", {"idx": kept[:, None] + 1.0})
    savemat("BFM_exp_idx.mat", {"trimIndex": trimmed[:, None] + 1.0})
    savemat("facemodel_info.mat", front)

    expected = read_face_model(write_basel("front.mat", MODEL))
    names = "mean_shape id_basis exp_basis mean_albedo albedo_basis triangles face_triangles"
    assert_same_model(read_face_model(folder), expected, names, atol=1e-4)
    Path("Exp_Pca.bin").write_bytes(Path("Exp_Pca.bin").read_bytes()[:-4])
    with pytest.raises(UserError, match="do not fit together"):
        read_face_model(folder)


def write_kit(folder, model, native, count, polygons, uv=()):
    """An ICT-FaceKit folder of `count` vertices, among which the model's are at `native`."""
    folder.mkdir(parents=True)

    def write(name, shape, rest=""):
        centimetres = np.zeros((count, 3))
        centimetres[native] = 10 * (shape - (0, -0.047, -0.772))
        (folder / f"{name}.obj").write_text("".join(f"v {x} {y} {z}\n" for x, y, z in centimetres.tolist()) + rest)

    rest = [f"vt {u} {v}" for u, v in uv] + [f"f {polygon}" for polygon in polygons]
    write("generic_neutral_mesh", model.mean_shape, "\n".join(rest))
    for mode in range(2):
        write(f"identity{mode:03d}", model.mean_shape + model.id_basis[..., mode])
        write(model.expression_names[mode], model.mean_shape + model.exp_basis[..., mode])
    index = {"expressions": model.expression_names[:2], "idx_to_landmark_verts": native[model.landmarks].tolist()}
    (folder / "vertex_indices.json").write_text(json.dumps(index))


def test_a_small_ict_folder():
    polygons = ["1/1 2/2 3/3 4/4", *(" ".join(f"{k}/1" for k in triangle) for triangle in MODEL.triangles + 1)]
    write_kit(Path("kit/FaceXModel"), MODEL, np.arange(68), 70, polygons, [(0, 0), (1, 0), (1, 1), (0, 1)])
    model = read_face_model(Path("kit"))
    assert_same_model(model, MODEL, "mean_shape exp_basis landmarks", atol=1e-4)
    assert model.triangles.tolist() == [[0, 1, 2], [0, 2, 3], *MODEL.triangles.tolist()]
    assert model.uv_triangles[:2].tolist() == [[0, 1, 2], [0, 2, 3]]
    assert (model.expression_names, model.gated_at) == (("smile", "frown"), None)
    Path("kit/FaceXModel/smile.obj").write_text("v 0 0 0\n")
    with pytest.raises(UserError, match=r"smile\.obj has 1 vertices"):
        read_face_model(Path("kit"))


def test_an_ict_folder_of_full_size_gives_the_parts_of_the_published_file(ict_file):
    expected, native = read_face_model(ict_file), load_file(ict_file)["source_vertex"]
    neck, behind_an_eye = "9409 9410 9411", " ".join(map(str, np.setdiff1d(range(21451, 22221), native)[:3] + 1))
    polygons = [*(" ".join(map(str, triangle)) for triangle in native[expected.triangles] + 1), neck, behind_an_eye]
    write_kit(Path("FaceXModel"), expected, native, 26719, polygons)
    assert_same_model(read_face_model(Path("FaceXModel")), expected, "mean_shape triangles face_triangles landmarks")


def test_the_generated_head_is_a_face_that_fits_the_alignment():
    head = generate_head()
    marks = head.mean_shape[head.landmarks]
    assert np.abs(five_points(marks) - TEMPLATE).max() < 0.04
    assert invalid_reason(112 + marks[:, :2] * (100, -100), (224, 224)) is None
    opened = marks + head.exp_basis[head.landmarks, :, head.expression_names.index("jawOpen")]
    assert opened[62, 1] - opened[66, 1] > 0.12
