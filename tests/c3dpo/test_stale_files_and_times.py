"""Backups and stale copies of DeepLabCut's files, YOLO's variants, and a table's own timestamps."""

import csv
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

from tests.c3dpo import exports
from tests.c3dpo.motions import seen_from, walker, write_poses
from tests.c3dpo.support import data_of, predict, read, read_all


def tracks(path, values, individuals=("m1", "m2"), labels=None):
    columns = [(one, part, axis) for one in individuals for part in "abc" for axis in ("x", "y", "likelihood")]
    header = zip(("individuals", "bodyparts", "coords"), *columns, strict=True)
    rows = [[label, *row.ravel()] for label, row in zip(labels or range(len(values)), values, strict=True)]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(",".join(map(str, row)) for row in [*header, *rows]))
    return Path(path)


def mice(count=12):
    values = np.random.default_rng(0).uniform((100, 100, 0.9), (140, 140, 1), (count, 2, 3, 3))
    values[:, 1, :, :2] += 300
    return values


@pytest.mark.parametrize("suffix", ["singleanimal", "windows", " - Copy", "_backup"])
def test_a_backup_of_deeplabcuts_labels_is_skipped(suffix):
    shutil.copy(tracks("set/CollectedData_Al.csv", mice()), f"set/CollectedData_Al{suffix}.csv")
    keypoints, findings = read_all("set")
    assert len(keypoints) == 24
    assert suffix in findings.warnings[0]


def test_a_filtered_point_with_one_coordinate_is_hidden():
    values = mice()
    values[3, 0, 1, 0] = values[4, 1, 2, 1] = np.nan
    keypoints, findings = read(tracks("mice.csv", values))
    assert (np.argwhere(~keypoints.visible).tolist(), findings.errors) == ([[6, 1], [9, 2]], [])


def test_the_corrected_one_of_two_formats_is_read():
    Path("set").mkdir()
    table, binary = exports.deeplabcut_csv(Path("set")), exports.deeplabcut_table(Path("set"))
    binary = binary.rename(table.with_suffix(".h5"))
    stale, findings = read_all("set")
    assert findings.warnings == []
    with h5py.File(binary, "r+") as file:
        rows = file["df_with_missing/table"][()]
        rows["values_block_0"][0, 0] += 50
        file["df_with_missing/table"][...] = rows
    keypoints, findings = read_all("set")
    assert keypoints.points[0, 0, 0] == pytest.approx(stale.points[0, 0, 0] + 50)
    assert "differ" in findings.warnings[0]
    os.utime(binary, (0, 0))
    assert np.array_equal(read_all("set")[0].points, stale.points)


@pytest.mark.parametrize(("swapped", "source"), [(slice(5, 7), "mice_filtered.csv"), (slice(5, None), "mice.csv")])
def test_filtered_tracks_give_way_to_a_later_correction(swapped, source):
    values = mice()
    tracks("set/mice_filtered.csv", values)
    values[swapped] = values[swapped, ::-1].copy()
    tracks("set/mice.csv", values)
    assert Path(read_all("set")[0].source).name == source


def labels(points, extra="", first=1, label=0):
    Path("set/labels").mkdir(parents=True, exist_ok=True)
    for frame, pose in enumerate(points, first):
        with Path(f"set/labels/walk_{frame}.txt").open("a") as file:
            print(label, 0.5, 0.4, 0.5, 0.6, *pose.ravel(), extra, file=file)


@pytest.mark.parametrize("extra", ["", "0.87", "3", "0.87 3", "1 1"])
@pytest.mark.parametrize(("count", "values"), [(6, 2), (7, 2), (6, 3), (17, 3)])
def test_trailing_fields_of_yolo_poses_are_no_points(count, values, extra):
    points = np.random.default_rng(0).uniform((0.3, 0.2, 0.8), (0.7, 0.6, 1), (4, count, 3))
    labels(points[..., :values], extra)
    keypoints, _ = read_all("set", image_size=(100, 100))
    np.testing.assert_allclose(keypoints.points, 100 * points[..., :2], rtol=1e-5)
    assert set(keypoints.tracks) == {extra[-1] if extra.endswith(("3", "1")) else ""}


def test_yolo_classes_have_their_own_points():
    points = np.random.default_rng(0).uniform((0.3, 0.2, 0.8), (0.7, 0.6, 1), (2, 4, 3, 3))
    labels(points[0]), labels(points[1], label=1)
    settings = {"names": ["hand", "car"], "kpt_shape": [3, 3], "kpt_names": {0: [*"abc"], "car": [*"xyz"]}}
    Path("set/data.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    data = data_of("set", image_size=(100, 100), val_fraction=0)
    assert (data.spec.names[2:4], sorted(data.spec.classes)) == (("hand/c", "car/x"), [(0, 1, 2), (3, 4, 5)])
    np.testing.assert_allclose(data.train.keypoints.points[1::2, 3:], 100 * points[1, ..., :2], rtol=1e-5)
    assert data_of("set", image_size=(100, 100), shared_points=True).spec.names == tuple("abc")


def written_times(name):
    with Path(f"out/{name}.csv").open(encoding="utf-8-sig") as file:
        table = sorted(float(row["time"]) for row in csv.DictReader(file))
    lines = [line.split("\t") for line in Path(f"out/{name}.trc").read_text().splitlines()]
    return table, [float(line[1]) for line in lines[6:]], float(lines[2][0])


@pytest.mark.parametrize("first", [0, 1])
def test_ultralytics_first_frame_is_at_time_zero(person_model, first):
    labels(seen_from(walker(count=8), 0.5)[..., :2] / 800 + (0, 0.1), first=first)
    predict(person_model, "set", "--fps", 25, "--formats", "npz", "csv", "trc", "--image-size", 800, 800)
    table, markers, _ = written_times("set")
    assert table == markers == pytest.approx(np.arange(8) / 25)


@pytest.mark.parametrize(
    ("title", "factor", "counter", "flags"),
    [
        ("time", 1, False, []),
        ("Timestamp (ms)", 1000, True, ["--fps", 30]),
        ("timestamp", 1000, False, []),
        ("frame", 1, False, []),
    ],
)
def test_a_tables_own_times_reach_the_outputs(person_model, title, factor, counter, flags):
    frames = np.delete(np.arange(40), [10, 11, 12])
    times = (2 + frames / 50 + np.random.default_rng(0).uniform(-0.002, 0.002, 37)).round(4)
    points = seen_from(walker(count=40, fps=50), 0.5)[frames, :, :2].reshape(37, -1)
    header = ["frame"] * counter + [title, *(f"{axis}{slot}" for slot in range(17) for axis in "xy")]
    table = np.column_stack([np.arange(37)] * counter + [factor * times, points])
    np.savetxt("walk.csv", table, "%.10g", ",", header=",".join(header), comments="")
    result = predict(person_model, "walk.csv", "--formats", "npz", "csv", "trc", *flags)
    assert result["frame_ids"].tolist() == ([*range(37)] if counter else [-1] * 37) + [-1] * 3
    expected = np.interp(range(40), frames, times)
    table, markers, rate = written_times("walk")
    assert (table, markers) == (pytest.approx(expected, abs=1e-6), pytest.approx(expected, abs=1e-6))
    assert rate == pytest.approx(50, rel=0.01)


def test_times_in_other_tables():
    seconds = [0, 0.5, 1, 2]
    dlc = read(tracks("mice.csv", mice(4), labels=seconds))[0]
    assert (dlc.times[::2].tolist(), set(dlc.frames)) == (seconds, {-1})
    poses = walker(count=4)
    assert read(write_poses("a.npz", poses, timestamps_ms=np.multiply(seconds, 1000)))[0].times.tolist() == seconds
    clock = ["00:01:00.0", "00:01:00.5", "00:01:01.0", "00:01:02.0"]
    assert (read(write_poses("a.npz", poses, time=clock))[0].times - 60).tolist() == seconds
    keypoints, findings = read(write_poses("a.npz", poses, time=range(4)))
    assert np.isnan(keypoints.times).all()
    assert "time_ms" in findings.warnings[-1]


def test_a_time_column_beside_deeplabcuts_frame_numbers():
    lines = [line.split(",") for line in tracks("mice.csv", mice(3)).read_text().splitlines()]
    cells = zip(lines, ["", "time_ms", "", "0", "40", "120"], strict=True)
    Path("mice.csv").write_text("\n".join(",".join([line[0], time, *line[1:]]) for line, time in cells))
    keypoints, _ = read("mice.csv")
    assert (keypoints.frames[::2].tolist(), set(keypoints.clips)) == ([0, 1, 2], {"mice"})
    assert keypoints.times[::2].tolist() == pytest.approx([0, 0.04, 0.12])
