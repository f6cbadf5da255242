"""Text detection as a task for the engine."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit
from torch import Tensor, nn

from accelvision_common.config.serialization import overlay, to_dict
from accelvision_common.data.samples import Batch
from accelvision_common.errors import require
from accelvision_common.media.arrays import to_image
from accelvision_common.media.drawing import contact_sheet
from accelvision_common.tracking.figures import Picture
from accelvision_common.training.schedules import build_optimizer
from accelvision_common.training.task import Goal, Losses, Measures, Stage, Task, batch_norms
from east.config import VGG, Config
from east.data.dataset import TextData
from east.drawing import KERNEL_LEGEND, MAP_LEGEND, draw_kernels, draw_maps, draw_outlines, draw_truths
from east.geometry.detections import Maps
from east.geometry.resize import ResizeRule
from east.methods.encoders import TimmEncoder
from east.methods.ends.losses import counted, logits_loss, original_loss
from east.methods.kernel import loss as kernels
from east.original.checkpoints import read_any
from east.predict import TextDetector
from east.schedules import lr_factor
from east.scorer import DetectionScorer, threshold_grid
from east.spec import ModelSpec

_BATCH_SIZES = {256: 32, 384: 16, 512: 8}  # by the largest image size that each is for
_MIN_BATCH_SIZE = 4
_TO_SHEET = ResizeRule(mode="fit", size=384, resampling="bilinear")


class East(Task):
    goal = Goal("f", higher_is_better=True)

    def __init__(self, config: Config, data: TextData) -> None:
        super().__init__()
        self.config, self.data = config, data
        self.spec = ModelSpec.of(config, data.stages[0].rule, *data.pixel_mappings)
        self.network = self.spec.build()
        self._decodings = threshold_grid(config.decode, self.spec.head) if config.tune_thresholds else [config.decode]

    def stages(self) -> list[Stage]:
        config = self.config
        frozen = set(self.network.stem() if config.network.freeze_stem else ())
        optimizer = build_optimizer(
            [parameter for parameter in self.network.parameters() if parameter not in frozen],
            config.optimizer,
            config.lr,
            partial(lr_factor, config),
            weight_decay=config.weight_decay,
        )
        return [
            Stage(
                name=f"{stage.rule.size} px",
                samples=stage.train,
                val=stage.val,
                optimizers={"network": optimizer},
                epochs=config.stage_epochs,
                batch_size=next((n for most, n in _BATCH_SIZES.items() if stage.rule.size <= most), _MIN_BATCH_SIZE),
                eval_modules=batch_norms(self.network) if config.network.freeze_bn else (),
            )
            for stage in self.data.stages
        ]

    def begin_stage(self, index: int) -> None:
        self.spec = replace(self.spec, resize=self.data.stages[index].rule)

    def forward(self, batch: Batch) -> Losses:
        return self._losses(self.network(batch["input"] / 255), batch)

    def _losses(self, output: Tensor, batch: Batch) -> Losses:
        if self.spec.head == "kernel":
            return kernels.kernel_loss(output, batch["target"], batch["weight"], self.config.loss)
        loss = original_loss if self.config.loss.kind == "original" else logits_loss
        return loss(output, batch["target"], batch["weight"], self.config.loss)

    def loss_weights(self, batch: Batch) -> dict[str, Tensor]:
        if self.spec.head == "ends" and self.config.loss.kind == "original":
            return {}
        count = kernels.counted if self.spec.head == "kernel" else counted
        return {name: cells.sum() for name, cells in count(batch["target"], batch["weight"]).items()}

    def evaluate(self, batch: Batch) -> Measures:
        return self._scorer().evaluate(batch)

    def validate(self, batch: Batch) -> tuple[Measures, Losses]:
        rule = self.spec.resize
        if rule.mode != "squash" or self.config.augment.crop or self.spec.head == "kernel":
            return super().validate(batch)
        # The inputs are just what prediction would see, so one pass serves the scores and the losses.
        output = self.network(batch["input"] / 255)
        maps = [
            Maps(cells, (image.shape[2], image.shape[1]), (rule.size, rule.size), self.spec.shrink)
            for cells, image in zip(output.cpu().numpy(), batch["picture"], strict=True)
        ]
        return self._scorer().measure(maps, batch), self._losses(output, batch)

    def calibrate(self, gathered: Mapping[str, Tensor]) -> None:
        self.spec = replace(self.spec, decode=self._scorer().best_decoding(gathered))

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        return self._scorer().summarize(gathered)

    def weighted_scores(self, gathered: Mapping[str, Tensor], weights: Tensor) -> dict[str, Tensor]:
        return self._scorer().weighted_scores(gathered, weights)

    def _scorer(self) -> DetectionScorer:
        return DetectionScorer(TextDetector(self.network, self.spec), self._decodings)

    def visualize(self, batch: Batch) -> dict[str, Picture]:
        # A run without validation data draws training inputs, which have their size already.
        whole = "picture" in batch
        rule = self.spec.resize if whole else self.spec.resize.at_scale(1.0)
        detector = TextDetector(self.network, replace(self.spec, resize=rule))
        outlined, tinted = [], []
        for index, pixels in enumerate(batch["picture" if whole else "input"]):
            [maps] = detector.maps([image := to_image(pixels)])
            seen = image.resize(maps.seen, rule.filter)
            tinted.append(
                draw_maps(seen, expit(maps.output)) if isinstance(maps, Maps) else draw_kernels(seen, maps.scores)
            )
            seen = _TO_SHEET.apply(seen)  # before drawing, or thin outlines would vanish
            factor = np.divide(seen.size, maps.size)
            if whole:
                truths, ignored = (batch[name][index].cpu().numpy() for name in ("polygons", "ignored"))
                seen = draw_truths(seen, truths * factor, ignored)
            outlined.append(draw_outlines(seen, [one * factor for one in maps.detections(self.spec.decode).polygons]))
        legend = KERNEL_LEGEND if self.spec.head == "kernel" else MAP_LEGEND
        rows = {"found (red) and true (green)": outlined, legend: tinted}
        return {"detections": Picture(contact_sheet(rows, cell=_TO_SHEET.size))}

    def model_settings(self) -> dict[str, Any]:
        return dict(to_dict(self.spec))

    def load_model_settings(self, settings: Mapping[str, Any]) -> None:
        self.spec = overlay(self.spec, settings, "The run's model")

    def pretrained_parts(self) -> dict[str, Callable[[], nn.Module]]:
        network = self.config.network
        is_pretrained = network.pretrained and network.encoder != VGG
        return {"network.encoder": partial(TimmEncoder, network)} if is_pretrained else {}

    def initial_weights(self, path: Path, task: str) -> dict[str, Tensor]:
        model = read_any(path)
        # Some tensors of the merges would fit all the same, and leave a random encoder under them.
        require(
            model.spec.architecture == self.spec.architecture,
            f"{path} is another network. Pass {model.spec.network_flags}.",
        )
        return model.weights
