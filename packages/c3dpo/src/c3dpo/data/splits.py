"""Checking the samples, and dividing them into training, validation and test."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelvision_common.console import say
from accelvision_common.data.check import Findings
from accelvision_common.data.samples import Data
from accelvision_common.data.splits import to_score, to_validate
from accelvision_common.errors import require
from c3dpo.config import Config, EvaluateArgs, Intrinsics
from c3dpo.data.arrays import to_rows
from c3dpo.data.keypoints import Keypoints, Mask, Reading
from c3dpo.data.samples import ScoredViews, TrainingViews
from c3dpo.data.skeletons import infer_bones, read_skeleton
from c3dpo.data.sources import Split, find_splits, matched
from c3dpo.model.spec import ModelSpec

_MOST_HELD_OUT = 5000  # samples, though a clip is never split to stay below it
_LEAST_CLIPS = 4
_STRETCHES = 20  # that stand in for clips where there are too few
_USUAL_RADII = (0.05, 10)  # of samples as the network sees them


@dataclass(frozen=True, kw_only=True)
class KeypointData(Data):
    spec: ModelSpec
    """The model that the settings and this data call for."""


def read_data(config: Config) -> KeypointData:
    findings = Findings()
    found = _find(config)
    train = found["train"](Reading(config.min_confidence, labels=False, findings=findings))
    spec = _spec(config, train)
    train = _limited(_usable(train, spec, findings, "training", config.min_points), config.max_samples)
    findings.remember(*_content(train))

    def scored(name: str, title: str) -> Keypoints:
        keypoints = found[name](Reading(config.min_confidence, labels=True, findings=findings))
        keypoints = _usable(fitted(keypoints, spec, "the training data")[0], spec, findings, title, least=1)
        findings.note_repeats(_signatures(train), _signatures(keypoints), f"{title} samples")
        return keypoints

    val = scored("val", "validation") if "val" in found else None
    test = scored("test", "test") if "test" in found else None
    if val is not None:
        val = _limited(val, config.max_val_samples)
        findings.remember(*_content(val))
    elif (held := _held_out(train, config)).any():
        train, val = train.select(~held), train.select(held)

    masks, members = train.classes
    classes = tuple(tuple(np.flatnonzero(mask).tolist()) for mask in masks) if not masks.all() else ()
    spec = replace(spec, bones=spec.bones or infer_bones(train), classes=classes)
    findings.counts["points"] = f"{spec.points}, joined by {len(spec.bones)} bones"
    findings.counts["scale"] = "each sample's own" if spec.normalize.scale == "sample" else "as in the data"
    splits = {"train": train, "validation": val, "test": test}
    findings.counts |= {name: _describe(keypoints) for name, keypoints in splits.items() if keypoints is not None}
    if len(masks) > 1:
        findings.counts["samples by class"] = ", ".join(f"{size:,}" for size in np.bincount(members))
    if unseen := np.flatnonzero(train.class_mask.any(0) & ~train.visible.any(0)).tolist():
        listing = ", ".join(spec.names[slot] if spec.names else str(slot) for slot in unseen)
        findings.warnings.append(f"no training sample shows these points, so they cannot be learnt: {listing}")

    perspective = spec.camera.is_perspective
    return KeypointData(
        train=TrainingViews(train, perspective, config.augment, config.schedule.epoch_samples),
        val=None if val is None else ScoredViews(val, perspective, config.protocol or val.protocol),
        test=None if test is None else ScoredViews(test, perspective, config.protocol or test.protocol),
        findings=findings,
        spec=spec,
    )


def read_scored_split(args: EvaluateArgs, spec: ModelSpec) -> ScoredViews:
    found, findings = find_splits(args.data, args.columns), Findings()
    threshold = spec.min_confidence if args.min_confidence is None else args.min_confidence
    keypoints = to_score(found)[1](Reading(threshold, labels=True, findings=findings))
    keypoints = _usable(fitted(keypoints, spec, "the model", args.intrinsics)[0], spec, findings, "scored", least=1)
    findings.raise_on_errors(args.skip_bad, Config.task)
    samples = ScoredViews(keypoints, spec.camera.is_perspective, args.protocol or keypoints.protocol)
    labels = "without 3D labels" if keypoints.truth is None else f"by the {samples.protocol} protocol"
    say(f"Scoring {_describe(keypoints)}, {labels}")
    return samples


def table_rows(config: Config) -> Iterator[dict[str, Any]]:
    """Every sample that could be read, for `check --output FILE.parquet`."""
    parts = {name: read(Reading(config.min_confidence, labels=True)) for name, read in _find(config).items()}
    train = parts.pop("train")
    others = [matched(part, train.names, train.point_count, "the training data")[0] for part in parts.values()]
    splits = np.repeat(["train", *parts], [len(part) for part in (train, *others)])
    whole = train.followed_by(others)
    for split, row in zip(splits[~whole.broken], to_rows(whole.select(~whole.broken)), strict=True):
        yield {"split": str(split), **row}


def fitted(
    keypoints: Keypoints, spec: ModelSpec, owner: str, intrinsics: Intrinsics | None = None
) -> tuple[Keypoints, list[int]]:
    """The samples as a model takes them, and the model's slot for each of the file's points."""
    keypoints, slots = matched(keypoints, spec.names, spec.points, owner)
    if spec.classes and keypoints.class_mask.all():
        masks = np.array([np.isin(np.arange(spec.points), points) for points in spec.classes])
        # The smallest class that has all of a sample's visible points, if any has.
        misses = (keypoints.visible.astype(np.float32) @ ~masks.T) * spec.points + masks.sum(1)
        keypoints = replace(keypoints, class_mask=masks[misses.argmin(1)] | keypoints.visible)
    return _with_camera(keypoints, spec, intrinsics), slots


def liftable(keypoints: Keypoints, spec: ModelSpec) -> Mask:
    """The samples that have a position and, where the model needs one, a size."""
    return np.asarray(keypoints.radii > 0 if spec.normalize.scale == "sample" else keypoints.visible.any(1))


def warn_of_scale(keypoints: Keypoints, spec: ModelSpec, findings: Findings) -> None:
    radii = keypoints.radii
    if spec.normalize.scale == "sample" or spec.camera.is_perspective or not radii.any():
        return
    seen = float(np.median(radii[radii > 0])) * spec.normalize.rescale
    if not _USUAL_RADII[0] <= seen <= _USUAL_RADII[1]:
        findings.warnings.append(
            f"the network gets these samples at a radius of {seen:.3g}, and works near 1. To scale each sample, "
            "train with --normalize.scale sample, or convert an original's model with --radius"
        )


def _find(config: Config) -> dict[str, Split]:
    assert config.data is not None
    found = find_splits(config.data, config.columns)
    require("train" in found, f"{config.data} has no training split, only {' and '.join(found)}.")
    if config.val_data is not None:
        found["val"] = to_validate(find_splits(config.val_data, config.columns))
        if config.val_data == config.data:  # what chooses the model is no test of it
            found = {name: found[name] for name in ("train", "val")}
    return found


def _spec(config: Config, train: Keypoints) -> ModelSpec:
    count, normalize = train.point_count, config.normalize
    require(normalize.root < count, f"--normalize.root counts from 0, and the data has {count} points.")
    if normalize.scale == "auto":
        as_given = train.prescaled and config.camera.projection != "perspective"
        as_given |= config.camera.projection == "original_perspective"  # where size is what shows distance
        normalize = replace(normalize, scale="fixed" if as_given else "sample")
    return ModelSpec(
        points=count,
        names=train.names,
        bones=train.bones if config.skeleton is None else read_skeleton(config.skeleton, train.names, count),
        min_confidence=config.min_confidence,
        network=config.network,
        canonical=config.canonical,
        normalize=normalize,
        camera=config.camera,
    )


def _with_camera(keypoints: Keypoints, spec: ModelSpec, intrinsics: Intrinsics | None = None) -> Keypoints:
    unknown = np.asarray(np.isnan(keypoints.intrinsics).any(1))
    if not spec.camera.is_perspective or not unknown.any():
        return keypoints
    intrinsics = intrinsics or spec.camera.intrinsics
    lacking = keypoints.places[unknown & ~keypoints.broken]
    require(
        intrinsics or not len(lacking),
        f"{next(iter(lacking), '')} has no camera matrix K, which perspective needs. Give FX FY CX CY, in pixels, "
        "as --camera.intrinsics for training, or as --intrinsics for a trained model.",
    )
    filled = np.where(unknown[:, None], intrinsics or (1, 1, 0, 0), keypoints.intrinsics)
    return replace(keypoints, intrinsics=filled.astype(np.float32))


def _usable(keypoints: Keypoints, spec: ModelSpec, findings: Findings, title: str, least: int) -> Keypoints:
    usable = liftable(keypoints, spec) & (keypoints.visible.sum(1) >= least)
    if not usable.any():
        raise findings.unusable(
            f"None of the {len(keypoints)} {title} samples has {max(least, 2)} distinct visible points. "
            "See --min-confidence."
        )
    if sparse := keypoints.places[~usable & ~keypoints.broken].tolist():
        findings.warnings.append(
            f"{len(sparse)} {title} samples have too few distinct visible points, and are skipped; "
            f"the first is {sparse[0]}"
        )
    warn_of_scale(keypoints, spec, findings)
    return _with_camera(keypoints, spec).select(usable)


def _limited(keypoints: Keypoints, most: int | None) -> Keypoints:
    """The same choice as the original's `limit_to` makes."""
    return keypoints if most is None else keypoints.select(np.random.RandomState(0).permutation(len(keypoints))[:most])


def _held_out(keypoints: Keypoints, config: Config) -> Mask:
    """Whole clips, in a seeded order, for as long as each brings the count nearer to the share that was asked for.

    Neighbouring rows may be neighbouring frames, so data without clips is cut into stretches, and never shuffled.
    """
    count = len(keypoints)
    names, clips = np.unique(keypoints.clips, return_inverse=True)
    if len(names) < _LEAST_CLIPS:
        clips = np.arange(count) * min(_STRETCHES, count) // count
    wanted = min(config.val_fraction * count, _MOST_HELD_OUT)
    _, members = keypoints.classes
    left, held, size = np.bincount(members), np.zeros(count, bool), 0
    rows_of = np.split(np.argsort(clips, kind="stable"), np.bincount(clips).cumsum()[:-1])
    for clip in np.random.default_rng([config.seed, count]).permutation(len(rows_of)):
        rows = rows_of[clip]
        taken = np.bincount(members[rows], minlength=len(left))
        if size + len(rows) / 2 < wanted and (taken < left).all():  # every class stays in training
            held[rows], left, size = True, left - taken, size + len(rows)
    if not size and len(names) >= _LEAST_CLIPS and wanted >= 1 and len(left) == 1:  # every clip is too long
        held[min(rows_of, key=len)] = True
    return held


def _content(keypoints: Keypoints) -> list[bytes]:
    clips = np.unique(keypoints.clips, return_inverse=True)[1]
    arrays: list[NDArray[Any]] = [
        keypoints.points,
        keypoints.visible,
        keypoints.class_mask,
        keypoints.intrinsics,
        clips,
    ]
    return [array.tobytes() for array in arrays]


def _signatures(keypoints: Keypoints) -> Iterator[int]:
    return (hash(points.tobytes()) for points in keypoints.points)


def _describe(keypoints: Keypoints) -> str:
    clips = len(set(keypoints.clips))
    within = f" in {clips:,} clips" if clips > 1 else ""
    return f"{len(keypoints):,} samples{within}, {keypoints.visible.sum() / keypoints.class_mask.sum():.0%} visible"
