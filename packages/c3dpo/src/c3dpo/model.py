"""The stored model: its network, and how that is exported."""

from accelvision_common.inference.stored_model import BaseStoredModel
from c3dpo.config import Config
from c3dpo.methods.factorization.lifter import Lifter
from c3dpo.spec import ModelSpec


class StoredModel(BaseStoredModel[ModelSpec]):
    """A spec with its weights, which are named `lifter.` and `canonicalizer.`."""

    task, spec_type = Config.task, ModelSpec

    def lifter(self) -> Lifter:
        """With its weights, and for prediction only."""
        lifter = self.loaded(self.spec.lifter, "lifter.")
        lifter.factorizer.trunk.fold_norms()
        return lifter.eval().requires_grad_(False)
