from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from accelvision_common.api import Batch, Goal, OptimizerSpec, Picture, Predictor, Stage, Task, TorchBackend
from tint.config import Config
from tint.data import side_by_side
from tint.model import Accuracy, build_network
from tint.pipeline import Classification, Spec


class Tint(Task):
    goal = Goal("accuracy", higher_is_better=True)

    def __init__(self, config: Config, data: Any) -> None:
        super().__init__()
        self.config, self.data, self.spec = config, data, Spec(config.width)
        self.network = build_network(self.spec)
        self.scorer = Accuracy(Predictor(Classification(self.spec), TorchBackend(self.network)))

    def stages(self) -> list[Stage]:
        adam = OptimizerSpec(list(self.parameters()), torch.optim.Adam, self.config.lr)
        return [Stage(name="main", samples=self.data.train, optimizers={"network": adam}, epochs=10)]

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return {"cross_entropy": F.cross_entropy(self.network(batch["image"] / 255).float(), batch["label"])}

    def evaluate(self, batch: Batch) -> dict[str, Tensor]:
        return self.scorer.evaluate(batch)

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        return self.scorer.summarize(gathered)

    def visualize(self, batch: Batch) -> dict[str, Picture]:
        return {"inputs": Picture(side_by_side(batch))}

    def model_settings(self) -> dict[str, Any]:
        return asdict(self.spec)
