"""The table of methods. Their parts are named as MODULE:NAME and imported on use, so this module needs no torch."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Method:
    lifter: str
    """The class of its network, which takes a `ModelSpec`."""
    task: str
    extend_data: str | None = None
    """A function that adds the method's own samples to the `KeypointData`."""
    main_score: str
    """The score that `evaluate` ranks samples by when they have no 3D labels."""
    scales_samples: bool = False
    """Whether its network needs each sample scaled to one radius."""
    uses_frames: bool = False
    """Whether its training depends on frame numbers and tracks."""
    may_be_mirrored: bool = False
    """Whether a model of a person can come out mirrored, in which case `predict` warns."""
    in_original: bool = False
    """Whether the original code can run it."""


METHODS = {
    "factorization": Method(
        lifter="c3dpo.methods.factorization.lifter:Lifter",
        task="c3dpo.methods.factorization.task:FactorizationTask",
        main_score="reprojection_error",
        may_be_mirrored=True,
        in_original=True,
    ),
    "regressor": Method(
        lifter="c3dpo.methods.regressor.network:RegressingLifter",
        task="c3dpo.methods.regressor.task:RegressorTask",
        extend_data="c3dpo.methods.regressor.samples:with_synthesis",
        main_score="cycle_error",
        scales_samples=True,
        uses_frames=True,
    ),
}
