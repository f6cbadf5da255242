"""The samples that the regressor learns from."""

from dataclasses import dataclass, replace

from c3dpo.config import Config
from c3dpo.data.dataset import KeypointData
from c3dpo.data.neighbours import Neighbours, find_neighbours, subsample_frames
from c3dpo.data.samples import TrainingViews
from c3dpo.keypoints.records import Keypoints
from c3dpo.skeletons.joint_names import opposites


@dataclass(frozen=True, kw_only=True)
class RegressorData(KeypointData):
    synthesized: TrainingViews
    """The training samples from whose shapes new views are made."""
    neighbours: Neighbours | None
    """The neighbours among those samples."""


def with_synthesis(data: KeypointData, train: Keypoints, config: Config) -> RegressorData:
    spec, neighbours = data.spec, None
    if config.synthesis.symmetry and train.class_mask.all():
        spec = replace(spec, opposites=opposites(spec.joints or spec.names))
    if config.synthesis.neighbours:
        train = subsample_frames(train, config.synthesis.max_shapes)
        neighbours = find_neighbours(train, config.cameras, config.synthesis.by_take)
        data.findings.counts["neighbours"] = str(neighbours)
    augment = replace(config.augment, noise=0)  # the synthesizer adds its own noise
    views = TrainingViews(train, spec.camera.is_perspective, augment, config.schedule.epoch_samples)
    return RegressorData(**vars(replace(data, spec=spec)), synthesized=views, neighbours=neighbours)
