"""One set of poses, written as each tool writes it. Every writer takes a new folder, and returns what --data is."""

import csv
import json
import pickle
from itertools import product

import h5py
import numpy as np
import yaml
from PIL import Image

WIDTH, HEIGHT = 640, 320
NAMES = ("nose", "left ear", "right ear", "back", "tail")
BONES = [[0, 1], [0, 2], [0, 3], [3, 4]]
FRAMES, TRACKS = (8, 9, 10, 11), ("3", "7")

_random = np.random.default_rng(0)
POINTS = _random.integers(20, 300, (len(FRAMES), len(TRACKS), len(NAMES), 2)) + 0.25
SCORES = np.where(_random.random(POINTS.shape[:-1]) < 0.2, 0.125, 0.875)
SHOWN = SCORES > 0.5
TRIPLES = np.concatenate([POINTS, SCORES[..., None]], -1)
POSES = [(frame, track, TRIPLES[f, t]) for (f, frame), (t, track) in product(enumerate(FRAMES), enumerate(TRACKS))]
WRITERS = {}


def writer(*kept):
    """`kept` is what the format carries of frames, tracks, names and bones."""

    def register(write):
        WRITERS[write.__name__] = write, kept
        return write

    return register


def _json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def _csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def _by_frame(instance):
    return {frame: [instance(int(track), pose) for own, track, pose in POSES if own == frame] for frame in FRAMES}


def _zeroed(pose):
    return pose * (pose[:, 2:] > 0.5)


@writer("frames", "tracks", "names", "bones")
def npz(folder):
    ids = {"frame_ids": [pose[0] for pose in POSES], "track_ids": [pose[1] for pose in POSES]}
    arrays = {"points": POINTS.reshape(-1, 5, 2), "scores": SCORES.reshape(-1, 5), "names": NAMES, "skeleton": BONES}
    np.savez(folder / "poses.npz", **arrays, **ids)
    return folder / "poses.npz"


@writer("frames", "tracks")
def openpose(folder):
    people = _by_frame(lambda track, pose: {"person_id": [track], "pose_keypoints_2d": _zeroed(pose).ravel().tolist()})
    for frame in (*FRAMES, 12):
        _json(folder / f"run_{frame:012}_keypoints.json", {"version": 1.3, "people": people.get(frame, [])})
    return folder


def _mmpose(track, pose):
    return {"keypoints": pose[:, :2].tolist(), "keypoint_scores": pose[:, 2].tolist(), "track_id": track}


@writer("frames", "tracks")
def mmpose_video(folder):
    return _json(folder / "run.json", [{"frame_id": f, "instances": own} for f, own in _by_frame(_mmpose).items()])


@writer("frames", "tracks", "names", "bones")
def mmpose_demo(folder):
    meta = {"keypoint_id2name": dict(enumerate(NAMES)), "skeleton_links": BONES}
    frames = json.loads(mmpose_video(folder).read_text())
    return _json(folder / "run.json", {"meta_info": meta, "instance_info": frames})


@writer("frames", "tracks")
def mmpose_images(folder):
    for frame, instances in _by_frame(_mmpose).items():
        _json(folder / f"{frame}.json", instances)
    return folder


@writer("tracks")
def mmpose_list(folder):
    return _json(folder / "pred.json", [_mmpose(track, pose) for _, track, pose in POSES])


def _ultralytics(track, pose):
    keypoints = dict(zip(("x", "y", "visible"), pose.T.tolist(), strict=True))
    return {"name": "rat", "class": 0, "box": {"x1": 0, "y1": 0}, "track_id": track, "keypoints": keypoints}


@writer("frames", "tracks")
def ultralytics_json(folder):
    for frame, instances in ({7: []} | _by_frame(_ultralytics)).items():
        _json(folder / f"run_{frame}.json", instances)
    return folder


@writer("frames", "tracks")
def ultralytics_video(folder):
    return _json(folder / "run.json", [*[[]] * FRAMES[0], *_by_frame(_ultralytics).values()])


@writer("tracks")
def ultralytics_csv(folder):
    records = [_ultralytics(track, pose) for _, track, pose in POSES]
    return _csv(folder / "run.csv", [records[0], *(record.values() for record in records)])


def _yolo(labels, pictures, line):
    for folder in filter(None, (labels, pictures)):
        folder.mkdir(parents=True, exist_ok=True)
    for frame, rows in _by_frame(lambda track, pose: line(track, pose / (WIDTH, HEIGHT, 1))).items():
        lines = [" ".join(map(str, [0, 0.25, 0.5, 0.5, 1.0, *row])) for row in rows]
        (labels / f"run_{frame}.txt").write_text("\n".join(lines))
        if pictures:
            Image.new("L", (WIDTH, HEIGHT)).save(pictures / f"run_{frame}.jpg")


def _yolo_data_set(folder, values, line):
    _yolo(folder / "labels/train", folder / "images/train", line)
    settings = {"train": "images/train", "names": ["rat"], "kpt_shape": [5, values], "kpt_names": {0: list(NAMES)}}
    (folder / "data.yaml").write_text(yaml.safe_dump(settings))


@writer("frames", "names")
def yolo(folder):
    _yolo_data_set(folder, 3, lambda _, pose: (np.ceil(_zeroed(pose)) * (0, 0, 2) + _zeroed(pose) * (1, 1, 0)).ravel())
    return folder


@writer("frames", "names")
def yolo_without_flags(folder):
    _yolo_data_set(folder, 2, lambda _, pose: _zeroed(pose)[:, :2].ravel())
    return folder / "data.yaml"


@writer("frames", "tracks")
def ultralytics_txt(folder, pictures=True):
    _yolo(folder / "labels", folder if pictures else None, lambda track, pose: [*pose.ravel(), 0.9, track])
    return folder


@writer("frames", "tracks", "names", "bones")
def coco_folder(folder):
    document = {
        "images": [{"id": 100 + frame, "file_name": f"{frame}.jpg", "frame_id": frame} for frame in FRAMES],
        "categories": [{"id": 1, "name": "rat", "keypoints": NAMES, "skeleton": np.add(BONES, 1).tolist()}],
        "annotations": [
            {"id": row, "image_id": 100 + frame, "track_id": int(track), "keypoints": _zeroed(pose).ravel().tolist()}
            for row, (frame, track, pose) in enumerate(POSES)
        ],
    }
    _json(folder / "annotations/person_keypoints_train2017.json", document)
    for task in ("instances", "captions"):
        _json(folder / f"annotations/{task}_train2017.json", document | {"annotations": [{"id": 1, "image_id": 108}]})
    return folder / "annotations"


_DLC_COLUMNS = list(product(["net"], TRACKS, NAMES, ("x", "y", "likelihood")))
_DLC_VALUES = TRIPLES.reshape(len(FRAMES), -1)


@writer("frames", "tracks", "names")
def deeplabcut_csv(folder):
    header = zip(("scorer", "individuals", "bodyparts", "coords"), *_DLC_COLUMNS, strict=True)
    return _csv(folder / "run.csv", [*header, *([f, *row] for f, row in zip(FRAMES, _DLC_VALUES, strict=True))])


@writer("frames", "tracks", "names")
def deeplabcut_table(folder):
    """As `DataFrame.to_hdf(format="table")` lays it out."""
    with h5py.File(folder / "run.h5", "w") as file:
        group = file.create_group("df_with_missing")
        group.attrs["pandas_type"] = np.bytes_("frame_table")
        group.attrs["non_index_axes"] = np.bytes_(pickle.dumps([(1, _DLC_COLUMNS)], 0))
        types = [("index", "i8"), ("values_block_0", "f8", len(_DLC_COLUMNS))]
        group["table"] = np.array(list(zip(FRAMES, _DLC_VALUES, strict=True)), types)
        group["table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(_DLC_COLUMNS, 0))
    return folder / "run.h5"


@writer("frames", "tracks", "names")
def deeplabcut_fixed(folder):
    """As `DataFrame.to_hdf` lays it out by default, with a block for each type of number."""
    with h5py.File(folder / "CollectedData_me.h5", "w") as file:
        group = file.create_group("df_with_missing")
        group.attrs.update(pandas_type=np.bytes_("frame"), nblocks=2)
        rows = [("labeled-data", "run", f"img{frame:03}.png") for frame in FRAMES]
        indices = {"axis0": _DLC_COLUMNS, "axis1": rows}
        for block, kind in enumerate(("f4", "f8")):
            group[f"block{block}_values"] = _DLC_VALUES[:, block::2].astype(kind)
            indices[f"block{block}_items"] = _DLC_COLUMNS[block::2]
        for axis, labels in indices.items():
            group.attrs.update({f"{axis}_variety": np.bytes_("multi"), f"{axis}_nlevels": len(labels[0])})
            for level, values in enumerate(np.array(labels, "S").T):
                group[f"{axis}_level{level}"], group[f"{axis}_label{level}"] = np.unique(values, return_inverse=True)
    return folder / "CollectedData_me.h5"


@writer("frames", "tracks", "names", "bones")
def sleap_h5(folder, axes=None):
    triples = np.concatenate([np.full((FRAMES[0], *TRIPLES.shape[1:]), np.nan), TRIPLES])
    with h5py.File(folder / "run.analysis.h5", "w") as file:
        file["node_names"], file["track_names"], file["edge_inds"] = np.array(NAMES, "S"), TRACKS, BONES
        file["tracks"] = triples[..., :2] if axes else triples[..., :2].transpose(1, 3, 2, 0)
        file["point_scores"] = triples[..., 2] if axes else triples[..., 2].transpose(1, 2, 0)
        if axes:
            file["tracks"].attrs["dims"], file["point_scores"].attrs["dims"] = json.dumps(axes), json.dumps(axes[:3])
    return folder / "run.analysis.h5"


@writer("frames", "tracks", "names", "bones")
def sleap_h5_by_frame(folder):
    return sleap_h5(folder, ["frame", "track", "node", "xy"])


@writer("frames", "tracks", "names")
def sleap_csv(folder):
    header = ["track", "frame_idx", "instance.score", *(f"{n}.{axis}" for n in NAMES for axis in ("x", "y", "score"))]
    return _csv(folder / "run.csv", [header, *([track, frame, 0.9, *pose.ravel()] for frame, track, pose in POSES)])


@writer("frames", "tracks", "names")
def sleap_csv_by_frame(folder):
    own = ["track", *(f"{name}.{axis}" for name in NAMES for axis in ("x", "y", "score"))]
    header = ["frame_idx", *(f"inst{slot}.{title}" for slot in range(2) for title in own)]
    rows = _by_frame(lambda track, pose: [track, *pose.ravel()])
    return _csv(folder / "run.csv", [header, *([frame, *first, *second] for frame, (first, second) in rows.items())])


@writer("frames", "tracks", "names")
def wide_with_gaps(folder):
    header = [
        "Frame",
        "Track ID",
        "x_min",
        "y_min",
        "x1",
        "y1",
        "x2",
        "y2",
        *(f"{axis}_{name}" for axis in "XY" for name in NAMES),
    ]
    rows = [
        [f, t, *range(6), *np.where(pose[:, 2] > 0.5, pose[:, :2].T.astype(str), "").ravel()] for f, t, pose in POSES
    ]
    return _csv(folder / "run.csv", [["Rats, day 1"], header, *rows])


@writer()
def wide_numbered(folder):
    header = [f"{axis}{number}" for number in range(8, 13) for axis in "xyv"]
    order = np.argsort(header)
    return _csv(folder / "run.csv", [np.take(header, order), *(pose.ravel()[order] for _, _, pose in POSES)])
