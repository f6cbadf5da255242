"""What a model file records besides its weights, and the networks that are built from that."""

from dataclasses import dataclass, field

from c3dpo.config import Bones, CameraConfig, Config, NormalizeConfig
from c3dpo.methods.factorization.config import CanonicalConfig, NetworkConfig
from c3dpo.methods.factorization.lifter import Lifter
from c3dpo.methods.factorization.network import Canonicalizer
from c3dpo.methods.regressor.config import RegressorConfig
from c3dpo.methods.regressor.network import Regressor


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    points: int
    names: tuple[str, ...] = ()
    bones: Bones = ()
    classes: tuple[tuple[int, ...], ...] = ()
    """The points of each class, where there are several."""
    min_confidence: float = Config.min_confidence
    network: NetworkConfig = field(default_factory=NetworkConfig)
    canonical: CanonicalConfig = field(default_factory=CanonicalConfig)
    normalize: NormalizeConfig = field(default_factory=lambda: NormalizeConfig(scale="fixed"))
    camera: CameraConfig = field(default_factory=CameraConfig)
    regressor: RegressorConfig = field(default_factory=RegressorConfig)
    regresses: bool = False
    """Whether training has reached the regressor, which then gives the results."""
    mirror: bool = False
    """Whether the network has learnt the mirror image, so that its depth is negated."""
    joints: tuple[str, ...] = ()
    """What each point is, in the words of `known_skeletons`, if the points are a person's."""
    opposites: tuple[int, ...] = ()
    """Each point's twin on the other side of the body, if the regressor was trained as symmetric."""
    usual_radius: float | None = None
    """The median radius of the training samples, under a fixed scale."""

    @property
    def shares_points(self) -> bool:
        """Whether all classes of its data had the same points. Otherwise their names begin with the class."""
        return not self.classes and not any("/" in name for name in self.names)

    def lifter(self) -> Lifter:
        regressor = Regressor(self.points, self.bones, self.opposites, self.regressor) if self.regressor.use else None
        lifter = Lifter(self.points, self.network, self.normalize, self.camera, regressor)
        lifter.regresses, lifter.mirror = self.regresses, self.mirror
        return lifter

    def canonicalizer(self) -> Canonicalizer | None:
        return Canonicalizer(self.points, self.network, self.canonical) if self.canonical.use else None
