import csv
import gzip
import io
import json
from pathlib import Path

import numpy as np
import pytest

from accelvision_common.errors import UserError
from c3dpo.skeletons.bones import infer_bones, read_skeleton
from c3dpo.skeletons.known import SKELETONS
from tests.c3dpo.support import coco, entries, read, write_json, write_npz

LABELS = """scorer,Ann,Ann,Ann,Ann,Ann,Ann
bodyparts,snout,snout,left ear,left ear,tail,tail
coords,x,y,x,y,x,y
labeled-data/m1/img0.png,1.5,2.25,3.0,4.0,5.0,6.5
labeled-data/m2/img1.png,7.0,8.0,,,9.5,1e2
"""
POINTS = [[[1.5, 2.25], [3, 4], [5, 6.5]], [[7, 8], [0, 0], [9.5, 100]]]
SPELLINGS = {
    "plain": LABELS.encode(),
    "windows": LABELS.replace("\n", " \r\n\r\n").replace("/", "\\").encode("utf-8-sig"),
    "utf-16 with tabs": LABELS.replace(",", "\t").encode("utf-16"),
    "decimal commas": ("sep=;\n" + LABELS.replace(",", ";").replace(".", ",").replace(",png", ".png")).encode(),
    "a title and capitals": ("My mice,,\n" + LABELS.replace("coords", "Coords").replace("x,y", "X, Y")).encode(),
    "spelt-out gaps": LABELS.replace(",,,", ",NaN,nan,").encode(),
    "merged cells": LABELS.replace("snout,snout", "snout,").encode(),
    "a split path": LABELS.replace("/", ",").replace("scorer,", "scorer,,,").replace("s,", "s,,,").encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_deeplabcut_labels(spelling):
    Path("mice.CSV").write_bytes(SPELLINGS[spelling])
    keypoints, findings = read("mice.CSV")
    assert keypoints.points.tolist() == POINTS
    assert keypoints.visible.tolist() == [[True] * 3, [True, False, True]]
    assert (keypoints.names, keypoints.clips.tolist()) == (("snout", "left ear", "tail"), ["m1", "m2"])
    assert (keypoints.ids[0], findings.errors) == ("labeled-data/m1/img0.png", [])


@pytest.mark.parametrize("seed", range(12))
def test_any_deeplabcut_predictions_are_read_back(seed):
    random = np.random.default_rng(seed)
    frames, animals, parts = random.integers((1, 1, 3), (6, 4, 7))
    values = random.uniform((-50, -50, 0), (900, 900, 1), (frames, animals, parts, 3))
    columns = [
        (f"rat{a}", f"p{p}", axis) for a in range(animals) for p in range(parts) for axis in ("x", "y", "likelihood")
    ]
    columns += [("single", "corner", axis) for axis in ("x", "y", "likelihood")]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=",;\t"[seed % 3], quoting=csv.QUOTE_ALL if seed % 2 else csv.QUOTE_MINIMAL)
    writer.writerow(["scorer", *["net"] * len(columns)])
    writer.writerows(zip(("individuals", "bodyparts", "coords"), *columns, strict=True))
    for frame, row in enumerate(values.reshape(frames, -1).tolist()):
        writer.writerow([frame, *(repr(value).replace(".", ".,"[seed % 4 // 2]) for value in row), 1, 2, 1])
    Path("video.csv").write_text(text.getvalue())

    keypoints, findings = read("video.csv", min_confidence=0.3)
    visible = values[..., 2].reshape(-1, parts) >= 0.3
    assert np.array_equal(keypoints.visible, visible)
    assert np.array_equal(keypoints.points[visible], values[..., :2].reshape(-1, parts, 2)[visible].astype("f"))
    assert keypoints.ids[-1] == f"{frames - 1}:rat{animals - 1}"
    assert "corner belong to no animal" in findings.warnings[0]


def test_every_bad_row_is_named_and_keeps_its_place():
    rows = ["a,1,2,3,four,5,6", "b,1,2,3,,5,6", "c,1,2,3,4,5,6,7", 'd,"1,234",2,3,4,5,6', "e,inf,2,3,4,5,6"]
    Path("mice.csv").write_text(LABELS + "\n".join(rows))
    keypoints, findings = read("mice.csv")
    reasons = ["'four'", "only one of x and y", "has 8 cells", "no commas", "infinite"]
    for line, (error, reason) in enumerate(zip(findings.errors, reasons, strict=True), start=6):
        assert error.startswith(f"mice.csv, line {line}:")
        assert reason in error
    assert keypoints.broken.tolist() == [False] * 2 + [True] * 5
    assert not keypoints.visible[2:].any()


def test_coco_categories_become_classes():
    document = coco(count=4)
    document["annotations"][0]["keypoints"][3:6] = [0, 0, 0]
    document["annotations"] += [
        {"id": 1, "category_id": 5, "keypoints": [0] * 12},
        {"id": 2, "category_id": 5, "keypoints": [1] * 12, "iscrowd": 1},
        {"id": 3, "category_id": 5, "keypoints": [1] * 9},
        {"id": 4, "category_id": 9, "keypoints": [1] * 12},
    ]
    keypoints, findings = read(write_json("coco.json", document))
    assert keypoints.names == tuple(f"kind0/{name}" for name in "abcd") + tuple(f"kind1/{name}" for name in "abc")
    assert keypoints.bones == ((0, 1), (1, 3), (4, 5), (5, 6))
    assert keypoints.class_mask[:2].astype(int).tolist() == [[1, 1, 1, 1, 0, 0, 0], [0, 0, 0, 0, 1, 1, 1]]
    assert keypoints.visible[0].astype(int).tolist() == [1, 0, 1, 1, 0, 0, 0]
    assert keypoints.points[1, 4].tolist() == document["annotations"][1]["keypoints"][:2]
    assert keypoints.ids.tolist() == ["100", "101", "102", "103", "3", "4"]
    assert keypoints.clips[0] == keypoints.clips[1] != keypoints.clips[2]
    assert "2 annotations are crowds or have no keypoints" in findings.warnings[0]
    assert "annotation 7 (id 3): keypoints has 9 numbers" in findings.errors[0]
    assert "annotation 8 (id 4): its category, 9" in findings.errors[1]


@pytest.mark.parametrize("seed", range(6))
def test_any_detectors_results_are_read_back(seed):
    random = np.random.default_rng(seed)
    values = random.uniform(0, (600, 600, 1), (*random.integers((1, 3), 9), 3))
    results = [
        {"image_id": 1, "category_id": 1, "keypoints": (row if seed % 2 else row.ravel()).tolist()} for row in values
    ]
    keypoints, _ = read(write_json("results.json", results), min_confidence=0.25)
    assert np.array_equal(keypoints.visible, values[..., 2] >= 0.25)
    assert np.array_equal(keypoints.points, (values[..., :2] * keypoints.visible[..., None]).astype("f"))


@pytest.mark.parametrize("seed", range(6))
def test_the_layouts_of_an_npz_file_agree(seed):
    random = np.random.default_rng(seed)
    points = random.uniform(0, 500, (*random.integers((1, 4), 9), 2)).astype("f")
    visible = random.random(points.shape[:2]) > 0.3
    layouts = [
        {"points": points, "visible": visible},
        {"arr_0": np.where(visible[..., None], points, np.nan).astype("d")},
        {"Keypoints": np.dstack([points, 0.1 + 0.8 * visible])},
        {"keypoints": points.swapaxes(1, 2), "scores": 2 * visible[..., None]},
        {"kp_loc": points.swapaxes(1, 2), "kp_vis": visible},
    ]
    for arrays in layouts:
        np.savez("poses.npz", **arrays)
        keypoints, _ = read("poses.npz")
        assert np.array_equal(keypoints.visible, visible)
        assert np.array_equal(keypoints.points, points * visible[..., None])


def test_the_originals_entries():
    data = entries(5)
    data[0]["kp_loc"][0][2], data[0]["kp_vis"][2] = float("nan"), 0
    data[1]["kp_vis"] = [data[1]["kp_vis"]]  # as the original documents it
    data[2]["kp_loc"][0][0] = None
    data[3] = {"kp_loc": [[1, 2, 3], [4, 5, 6]], "kp_vis": [1, 1, 1]}
    del data[4]["kp_vis"]
    Path("set.json.gz").write_bytes(gzip.compress(json.dumps({"dataset": "set", "data": data}).encode()))
    keypoints, findings = read("set.json.gz")
    assert keypoints.broken.tolist() == [False, False, True, True, True]
    assert np.isfinite(keypoints.points).all()
    assert sorted(error.partition("entry ")[2][:14] for error in findings.errors) == [
        "3: a visible p",
        "4: has 3 point",
        "5: has no kp_v",
    ]


def test_points_beyond_a_pascal3d_box_are_hidden():
    entry = {
        "kp_loc": [[0, -0.1, 120, 50], [20, 20, 20, 76]],
        "kp_vis": [1] * 4,
        "p3d_info": {"bbox": [10, 20, 100, 50]},
    }
    assert read(write_json("cars.json", [entry]))[0].visible.tolist() == [[True, False, True, False]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "x,y\n1,2", "not a DeepLabCut file"),
        ("a.csv", LABELS.replace("x,y,x,y,x,y", "x,y,z,x,y,z"), "in 3D already"),
        ("a.csv", LABELS + LABELS.replace("tail", "paw"), "line 7, starts another table"),
        ("a.csv", LABELS.replace("tail,tail", "snout,snout"), "snout has two columns of x"),
        ("a.json", '{"data": [', "line 1 column 11"),
        ("a.json", "[" * 100_000, "a.json: not valid JSON"),
        ("a.json", "{}", "holds no keypoints"),
        ("a.json", '{"annotations": [{"bbox": [1, 2, 3, 4]}]}', "no annotation with keypoints"),
        ("a.npz", "PK", ".npz file"),
        ("a.h5", "", "not a whole HDF5 file"),
        ("a.npz", {"positions_2d": np.array({"S1": 1})}, "Python objects"),
        ("a.npz", {"points": np.full((4, 5, 3), 300)}, "Depth goes into points_3d"),
        ("a.npz", {"points": np.ones((4, 2, 2))}, "at least 3 points"),
        ("a.npz", {"points": np.ones((4, 5, 2)), "visible": np.ones((4, 6))}, "visible must be 4 x 5"),
        ("a.npz", {"points": np.ones((4, 3, 2)), "names": ["a", "a", "b"]}, "the same name: a"),
        ("a.npz", {"a": 1, "b": 2}, "needs an array named points"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_files_that_cannot_be_read(name, content, message):
    if isinstance(content, dict):
        np.savez(name, **content)
    else:
        Path(name).write_text(content)
    with pytest.raises(UserError, match=message):
        read(name)


def test_a_skeleton_from_deeplabcuts_project_file():
    Path("config.yaml").write_text("Task: mice\nskeleton:\n- - snout\n  - tail\n- [ear, snout]\n")
    assert read_skeleton("config.yaml", ("snout", "ear", "tail"), 3) == ((0, 2), (1, 0))


def test_the_inferred_skeleton_joins_points_at_steady_distances():
    keypoints, _ = read(write_npz("animals.npz", 2000))
    bones = infer_bones(keypoints)
    lengths = np.array([np.linalg.norm(keypoints.truth[:, a] - keypoints.truth[:, b], axis=1) for a, b in bones])
    steady = (lengths / lengths[0]).std(1) < 1e-3
    assert len(bones) == 12
    assert steady.sum() >= 10


def test_real_files(real_data):
    expected = {
        "coco_person_keypoints_a.json": (57, 17, 19),
        "coco_person_keypoints_b.json": (46, 17, 19),
        "dlc_openfield.csv": (116, 4, 0),
        "dlc_reaching.csv": (55, 5, 0),
        "cmu17_test_occluded.json.gz": (2401, 17, 0),
    }
    found = {name: read(real_data / "c3dpo" / name) for name in expected}
    assert {name: (*points.visible.shape, len(points.bones)) for name, (points, _) in found.items()} == expected
    assert not any(findings.errors for _, findings in found.values())
    assert (~found["dlc_reaching.csv"][0].visible).sum() == 42
    assert set(infer_bones(read(real_data / "c3dpo" / "cmu17_train.json.gz")[0])) == set(SKELETONS["h36m"].bones)
