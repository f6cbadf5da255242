"""Checking the photos and their labels, and dividing them into training, validation and test."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from torch import Tensor

from accelvision_common.console import say
from accelvision_common.data.check import Findings
from accelvision_common.data.images import BadSample
from accelvision_common.data.parquet import Row
from accelvision_common.data.samples import Data, hold_out
from accelvision_common.data.splits import to_score, to_validate
from accelvision_common.errors import require
from face3d.config import CameraConfig, Config, EvaluateArgs, YAxis
from face3d.data.points import read_points
from face3d.data.samples import Crops, LabelledPhoto
from face3d.data.sources import Entry, Listing, find_splits
from face3d.landmarks import COUNT, UPSIDE_DOWN, Points, flaw, flip_y
from face3d.model.spec import embedded
from face3d.morphable.face_model import FaceModel
from face3d.morphable.generated import generate_head
from face3d.morphable.sources import KINDS, read_face_model

OWN_FACE_MODEL = "face_model.safetensors"
"""A data folder's own, which serves without --face-model."""

_MOST_HELD_OUT = 1000


@dataclass(frozen=True, kw_only=True)
class FaceData(Data):
    face_model: FaceModel | None
    """`check` can do without one."""

    @cached_property
    def embedded_face_model(self) -> dict[str, Tensor]:
        """Its entries in a model file. They are only ever saved, so they stay on the CPU."""
        return embedded(self.face_model) if self.face_model else {}


def read_data(config: Config, needs_face_model: bool = True) -> FaceData:
    assert config.data is not None
    findings = Findings()
    face_model = _face_model(config)
    require(face_model or not needs_face_model, f"Training needs --face-model: {KINDS}.")
    identity_loss = _identity_loss(config, findings)
    found = find_splits(config.data, config.columns, config.data_root)
    require("train" in found, f"{config.data} has no training photos, only {' and '.join(found)}.")
    if config.val_data is not None:
        others = find_splits(config.val_data, config.columns, config.data_root)
        found["val"] = to_validate(others)
    if config.val_data == config.data:
        found.pop("test", None)
    found["train"].entries = found["train"].entries[: config.max_samples]

    splits = {name: _checked(listing, name, config.y_axis, findings) for name, listing in found.items()}
    for name in ("train", "val"):
        for photo in splits.get(name, ()):
            findings.remember(photo.digest, photo.mask_digest, photo.landmarks.astype(np.float32).tobytes())
    _warn_of_repeats(splits, findings)
    if "val" not in splits:
        parts = hold_out(len(splits["train"]), config.val_fraction, config.seed, _MOST_HELD_OUT)
        splits["train"], splits["val"] = ([splits["train"][index] for index in part] for part in parts)

    titles = {"train": "train", "val": "validation", "test": "test"}
    findings.counts |= {title: _describe(splits[name]) for name, title in titles.items() if splits.get(name)}
    if face_model is not None:
        findings.remember(face_model.digest)
        findings.counts["face model"] = face_model.describe()
    findings.counts["identity loss"] = identity_loss
    val, test = (Crops(splits[name], config.camera) if splits.get(name) else None for name in ("val", "test"))
    train = Crops(splits["train"], config.camera, config.augment)
    return FaceData(train=train, val=val, test=test, findings=findings, face_model=face_model)


def read_scored_split(args: EvaluateArgs, camera: CameraConfig) -> Crops:
    findings = Findings()
    name, listing = to_score(find_splits(args.data, args.columns, args.data_root))
    photos = _checked(listing, name, args.y_axis, findings)
    findings.raise_on_errors(args.skip_bad, Config.task)
    say(f"Scoring {_describe(photos)}" + ("" if name == "train" else f" of the {name} split"))
    return Crops(photos, camera)


def table_rows(config: Config) -> Iterator[Row]:
    """The usable photos of --data, as a table that gives the same samples."""
    assert config.data is not None
    found = find_splits(config.data, config.columns, config.data_root)
    splits = {name: _checked(listing, name, config.y_axis, Findings()) for name, listing in found.items()}
    with_masks = any(photo.mask for photos in splits.values() for photo in photos)
    for split, photos in splits.items():
        for photo in photos:
            row = {"split": split, "name": photo.file.name, "image": photo.file, "landmarks": photo.landmarks}
            yield row | ({"mask": photo.mask} if with_masks else {})


def _face_model(config: Config) -> FaceModel | None:
    own = Path(config.data or "", OWN_FACE_MODEL).expanduser()
    if config.face_model is not None or own.is_file():
        return read_face_model(config.face_model or own)
    return generate_head() if config.preset == "demo" else None


def _identity_loss(config: Config, findings: Findings) -> str:
    """Its line in the summary. Its weights join the fingerprint, since they change the maths as the data does."""
    if not config.loss.feat:
        return "off: --loss.feat is 0"
    if config.arcface is None:
        return "off: it needs ArcFace weights, given with --arcface"
    require(config.arcface.is_file(), f"The ArcFace weights {config.arcface} do not exist.")
    with config.arcface.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    findings.remember(digest)
    return f"on, with {config.arcface} (SHA-256 {digest[:12]})"


def _checked(listing: Listing, split: str, y_axis: YAxis, findings: Findings) -> list[LabelledPhoto]:
    findings.errors += listing.errors
    photos = [photo for _, photo in findings.inspect(listing.entries, partial(_inspect, y_axis=y_axis), split)]
    if not photos:
        raise findings.unusable(f"The {split} split has no usable photos.")
    return photos


def _inspect(entry: Entry, y_axis: YAxis) -> LabelledPhoto:
    facts = entry.file.facts()
    in_file = isinstance(entry.landmarks, Path)
    place = str(entry.landmarks) if in_file else f"the landmarks of {entry.file.location}"
    points = read_points(entry.landmarks, [COUNT]) if in_file else _from_cell(entry.landmarks, place)
    y_up = y_axis == "up" or (y_axis == "auto" and in_file)
    landmarks = flip_y(points, facts.size[1]) if y_up else points
    if reason := flaw(landmarks, facts.size):
        remedy = f". If all labels have y {'down' if y_up else 'up'}, pass --y-axis {'down' if y_up else 'up'}"
        raise BadSample(f"{place}: {reason}{remedy if reason == UPSIDE_DOWN else ''}")
    mask_digest = ""
    if entry.mask is not None:
        mask = entry.mask.facts()
        if mask.size != facts.size:
            sizes = ["{} x {}".format(*size) for size in (mask.size, facts.size)]
            raise BadSample(f"{entry.mask.location}: is {sizes[0]}, and its photo is {sizes[1]}")
        mask_digest = mask.digest
    return LabelledPhoto(entry.file, facts.size, landmarks, entry.mask, facts.digest, mask_digest)


def _from_cell(cell: object, place: str) -> Points:
    try:
        points = np.array(cell, np.float64)
    except (ValueError, TypeError):
        points = np.empty(0)
    if points.shape not in ((COUNT, 2), (2 * COUNT,)) or not np.isfinite(points).all():
        raise BadSample(f"{place}: must be {COUNT} pairs of finite numbers")
    return points.reshape(COUNT, 2)


def _warn_of_repeats(splits: dict[str, list[LabelledPhoto]], findings: Findings) -> None:
    seen = {photo.digest for photo in splits["train"]}
    if repeats := len(splits["train"]) - len(seen):
        findings.warnings.append(f"{repeats} of the training photos are copies of others")
    for name, title in (("val", "validation"), ("test", "test")):
        findings.note_repeats(seen, (photo.digest for photo in splits.get(name, ())), f"{title} photos")


def _describe(photos: Sequence[LabelledPhoto]) -> str:
    masked = sum(photo.mask is not None for photo in photos)
    return f"{len(photos):,} photos" + (f", {masked:,} with their own masks" if masked else "")
