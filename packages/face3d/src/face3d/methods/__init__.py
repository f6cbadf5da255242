"""The table of methods. It imports no torch: each part is named as MODULE:NAME, and imported on use."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Method:
    settings: tuple[str, ...]
    """The dotted settings, or groups, that only this method uses."""
    network: str
    """Builds the network from a `ModelSpec`."""
    onnx_spec: str
    """Describes the export of a `ModelSpec`."""
    pipeline: str
    task: str
    scorer: str
    """Builds the scorer of `evaluate` from a predictor."""
    training_samples: str
    """Builds the training `Samples` from the records, the `Config` and the face model."""
    scored_samples: str
    """Builds the `Samples` that are scored, from the records and a `Config` or a `ModelSpec`."""
    validate: str | None = None
    """Refuses a `Config` that this method cannot train with."""
    extra_inputs: str | None = None
    """Checks the files that only this method trains with, and returns their lines of the start-up summary."""


METHODS = {
    "coefficients": Method(
        settings=(
            "arcface",
            "network.shrink",
            "loss.feat",
            "loss.centring",
            "loss.align_by_labels",
            "augment.margin",
            "augment.resample",
        ),
        network="face3d.methods.coefficients.network:build_network",
        onnx_spec="face3d.methods.coefficients.network:onnx_spec",
        pipeline="face3d.methods.coefficients.inference:CoefficientPipeline",
        task="face3d.methods.coefficients.task:CoefficientTask",
        scorer="face3d.methods.coefficients.metrics:build_scorer",
        training_samples="face3d.methods.coefficients.samples:training_samples",
        scored_samples="face3d.methods.coefficients.samples:scored_samples",
        extra_inputs="face3d.methods.coefficients.arcface:check_weights",
    ),
    "landmarks": Method(
        settings=("landmarks",),
        validate="face3d.methods.landmarks.config:validate",
        network="face3d.methods.landmarks.network:build_network",
        onnx_spec="face3d.methods.landmarks.network:onnx_spec",
        pipeline="face3d.methods.landmarks.inference:LandmarkPipeline",
        task="face3d.methods.landmarks.task:LandmarkTask",
        scorer="face3d.methods.landmarks.metrics:LandmarkScorer",
        training_samples="face3d.methods.landmarks.samples:TrainingWindows",
        scored_samples="face3d.methods.landmarks.samples:ScoredImages",
    ),
}
