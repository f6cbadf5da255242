"""The settings of the regressor."""

from dataclasses import dataclass

FACTORIZATION_BATCH_SIZE = 256
"""The batch size of the stages before the regressor's, unless --batch-size is set."""


@dataclass(frozen=True, kw_only=True)
class RegressorConfig:
    """The network that best ends with. It finds depth directly, and learns that from the factorisation's shapes."""

    use: bool = False
    """Train it in a last stage, after which it is the model."""
    width: int = 256
    """Features of each block."""
    blocks: int = 6
    """Gated residual blocks."""
    epochs: int = 900
    """The length of its stage, beside --schedule.epochs for the factorisation."""
    batch_size: int = 256
    """Of its stage, unless --batch-size is set."""


@dataclass(frozen=True, kw_only=True)
class SynthesisConfig:
    """The views that the regressor is trained on. Sizes are the largest standard deviation that a sample draws."""

    neighbours: bool = True
    """Correct the shapes by neighbouring frames and simultaneous cameras, where the data has them."""
    by_take: bool = True
    """Seek cameras within a take, and check their names or motion. Otherwise any clips that fit two cameras count."""
    max_shapes: int | None = None
    """Take only about so many frames of videos, in whole stretches: correcting them takes time."""
    symmetry: bool = True
    """Mirror poses, where the points' names tell left from right."""
    bone_lengths: float = 0.2
    """Change of each bone's length, as a share of it."""
    joint_shift: float = 0.15
    """Shift of the trunk's joints, as a share of the shape's radius."""
    limb_swap: float = 0.35
    """The probability that a limb takes its pose from another sample."""
    swing: float = 0.5
    """Rotation of a limb about its root, in radians. The other joints bend by `bend`."""
    bend: float = 0.12
    """Rotation at every joint, of all that hangs on it, in radians."""
    orbit: float = 0.4
    """The share of the views for which the camera moves anywhere around the subject."""
    tilt: float = 0.15
    """Rotation of the camera about each axis, in radians."""
    perspective: float = 0.2
    """The shape's radius over its distance, in the nearest views."""
    noise: float = 0.04
    """Noise on the points, as a share of the shape's radius."""
