"""Fitting samples to a model, and a new model to its samples."""

from dataclasses import replace

import numpy as np

from accelvision_common.data.check import Findings
from accelvision_common.errors import require
from c3dpo.config import Config, Intrinsics
from c3dpo.data.keypoints import Keypoints, Mask, Reading
from c3dpo.data.known_skeletons import SKELETONS, skeleton_with_bones
from c3dpo.data.matching import matched, require_same_order
from c3dpo.data.skeletons import read_skeleton
from c3dpo.model.spec import ModelSpec

_USUAL_RADII = (0.05, 10)  # of samples as the network sees them


def fitted(
    keypoints: Keypoints, spec: ModelSpec, owner: str, reading: Reading, intrinsics: Intrinsics | None = None
) -> tuple[Keypoints, list[int]]:
    """The samples as a model takes them, and the model's slot for each of the file's points."""
    if reading.data_version > 1 and not (keypoints.names and spec.names):
        skeleton = skeleton_with_bones(spec.bones, spec.points)
        require_same_order(keypoints, spec.names or (skeleton.joints if skeleton else ()), owner)
        if keypoints.names and not skeleton:
            reading.findings.warnings.append(
                f"{keypoints.source} names its points and {owner} does not, so they are taken to be in the same order"
            )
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


def spec_for(config: Config, train: Keypoints) -> ModelSpec:
    count, normalize = train.point_count, config.normalize
    require(normalize.root < count, f"--normalize.root counts from 0, and the data has {count} points.")
    if config.data_version > 1 and config.skeleton in SKELETONS:
        require_same_order(train, SKELETONS[config.skeleton].joints, f"--skeleton {config.skeleton}")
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
    lacking = unknown & ~keypoints.broken
    require(
        intrinsics or not lacking.any(),
        f"{keypoints.places[lacking.argmax()]} has no camera matrix K, which perspective needs. "
        "Give FX FY CX CY, in pixels, as --camera.intrinsics for training, or as --intrinsics for a trained model.",
    )
    filled = np.where(unknown[:, None], intrinsics or (1, 1, 0, 0), keypoints.intrinsics)
    return replace(keypoints, intrinsics=filled.astype(np.float32))


def usable(keypoints: Keypoints, spec: ModelSpec, findings: Findings, title: str, least: int) -> Keypoints:
    usable = liftable(keypoints, spec) & (keypoints.visible.sum(1) >= least)
    if not usable.any():
        raise findings.unusable(
            f"None of the {len(keypoints)} {title} samples has {max(least, 2)} distinct visible points. "
            "See --min-confidence."
        )
    if len(sparse := np.flatnonzero(~usable & ~keypoints.broken)):
        findings.warnings.append(
            f"{len(sparse)} {title} samples have too few distinct visible points, and are skipped; "
            f"the first is {keypoints.places[sparse[0]]}"
        )
    warn_of_scale(keypoints, spec, findings)
    keypoints = _with_camera(keypoints, spec)
    return keypoints if usable.all() else keypoints.select(usable)
