"""Trains the factorisation, and then the regressor on new views of the factorisation's shapes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor

from accelvision_common.api import Batch, Goal, Stage
from accelvision_common.training import Losses
from c3dpo.config import Config
from c3dpo.methods.factorization.task import FactorizationTask
from c3dpo.methods.regressor.config import FACTORIZATION_BATCH_SIZE
from c3dpo.methods.regressor.losses import regression
from c3dpo.methods.regressor.network import RegressingLifter
from c3dpo.methods.regressor.samples import RegressorData
from c3dpo.methods.regressor.synthesis.bank import ShapeBank
from c3dpo.methods.regressor.synthesis.shapes import build_bank
from c3dpo.methods.regressor.synthesis.variation import Synthesizer


class RegressorTask(FactorizationTask):
    default_batch_size = FACTORIZATION_BATCH_SIZE
    data: RegressorData
    lifter: RegressingLifter

    def __init__(self, config: Config, data: RegressorData) -> None:
        super().__init__(config, data)
        self.goal = Goal("cycle_error", higher_is_better=False)
        self.bank: ShapeBank | None = None

    def stages(self) -> list[Stage]:
        *first, main = super().stages()
        config, parameters = self.config.regressor, list(self.lifter.regressor.parameters())
        last = self.stage("regression", self.data.synthesized, parameters, config.epochs)
        main = replace(main, min_steps=2 * self.config.schedule.rigid_steps)
        return [*first, main, replace(last, batch_size=config.batch_size)]

    def begin_stage(self, index: int) -> None:
        super().begin_stage(index)
        self.lifter.regresses = index == self._begins_rigid + 1
        if not self.lifter.regresses:
            self.bank = None
        elif self.bank is None:
            self.bank = build_bank(self.lifter.eval(), self.data, self.config).to(self.incidence.device)
            self.lifter.mirror = False  # the bank's shapes already have the right sign

    def forward(self, batch: Batch) -> Losses:
        """In the last stage, a sample gives only its row of the bank and its visible points."""
        if not self.lifter.regresses:
            return super().forward(batch)
        if not self.training:
            return {}
        assert self.bank is not None
        synthesizer = Synthesizer(self.bank, self.config.synthesis)
        shapes = synthesizer.shapes(batch["rows"])
        found = self.lifter.regress(synthesizer.observed(shapes), batch.get("shown", batch["visible"]))
        return {"regression": regression(found.restored(), shapes, batch["class_mask"])}

    def loss_weights(self, batch: Batch) -> dict[str, Tensor]:
        return {} if self.lifter.regresses else super().loss_weights(batch)

    @property
    def settles_mirror(self) -> bool:
        return super().settles_mirror and not self.lifter.regresses

    def model_settings(self) -> dict[str, Any]:
        return super().model_settings() | {"regresses": self.lifter.regresses}

    def load_model_settings(self, settings: Mapping[str, Any]) -> None:
        super().load_model_settings(settings)
        self.lifter.regresses = settings["regresses"]
