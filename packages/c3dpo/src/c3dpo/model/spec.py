"""What a model file records besides its weights, and the networks that are built from that."""

from dataclasses import dataclass, field

from accelvision_common.storage.stored_model import BaseStoredModel
from c3dpo.config import Bones, CameraConfig, CanonicalConfig, Config, NetworkConfig, NormalizeConfig
from c3dpo.model.lifter import Lifter
from c3dpo.model.networks import Canonicalizer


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

    def lifter(self) -> Lifter:
        return Lifter(self.points, self.network, self.normalize, self.camera)

    def canonicalizer(self) -> Canonicalizer | None:
        return Canonicalizer(self.points, self.network, self.canonical) if self.canonical.use else None


class StoredModel(BaseStoredModel[ModelSpec]):
    """A spec with its weights, which are named `lifter.` and `canonicalizer.`."""

    task, spec_type = Config.task, ModelSpec

    def lifter(self) -> Lifter:
        """With its weights, and for prediction only."""
        lifter = self.loaded(self.spec.lifter, "lifter.")
        lifter.factorizer.trunk.fold_norms()
        return lifter.eval().requires_grad_(False)
