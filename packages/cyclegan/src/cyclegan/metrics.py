"""A model's scores on a split, and each picture's."""

from collections.abc import Callable, Mapping, Sequence

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from accelvision_common.data.pixels import to_image
from accelvision_common.data.samples import Batch
from accelvision_common.task import Goal, Measures, SampleScores
from cyclegan.data.samples import Domains
from cyclegan.distances import compare_pair, fid, kid, scene_correlation
from cyclegan.features import FeatureNetwork
from cyclegan.model.spec import ModelSpec
from cyclegan.pixels import as_channels, to_bytes, to_signed

Translate = Callable[[Sequence[Tensor]], list[Tensor]]
"""A predictor's `translate`."""

_OF_PICTURES = ("l1", "psnr", "ssim", "scene", "cycle_l1")
_SCENE_PENALTY = 5.0  # of the KID ratio, for each unit by which `scene` falls short
_LEAST_BASELINE = 1e-9


def goal_of(spec: ModelSpec) -> Goal:
    unpaired = "penalized_kid" if spec.generator.arch == "painter" else "kid"
    return Goal("l1" if spec.paired else unpaired, higher_is_better=False)


class TranslationScorer:
    """Scores the pictures that `predict` would write, in each direction that there is a generator for."""

    def __init__(self, translators: Mapping[str, Translate], features: FeatureNetwork, spec: ModelSpec) -> None:
        self._translators, self._features, self._spec = translators, features, spec

    def evaluate(self, batch: Batch) -> Measures:
        measures = {f"real_{side}": self._features.of_real(found) for side in "AB" if (found := batch[f"whole_{side}"])}
        for direction, translate in self._translators.items():
            source, target = direction.split("to")
            if not (inputs := batch[f"whole_{source}"]):
                continue
            fakes = translate(inputs)
            measures[f"fake_{direction}"] = self._features([to_bytes(fake) for fake in fakes])
            targets = batch[f"whole_{target}"] if batch["paired"] else [None] * len(inputs)
            rows = [_score_picture(*pictures) for pictures in zip(inputs, fakes, targets, strict=True)]
            measures |= {f"{name}_{direction}": torch.stack([row[name] for row in rows]) for name in rows[0]}
            if back := self._translators.get(f"{target}to{source}"):
                returns = zip(back(fakes), inputs, strict=True)
                measures[f"cycle_l1_{direction}"] = torch.stack([F.l1_loss(a, to_signed(b)) for a, b in returns])
        return measures

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        unchanged = kid(gathered["real_A"], gathered["real_B"])  # the same in both directions
        each = {direction: self._of_direction(gathered, direction, unchanged) for direction in self._translators}
        scores = {}
        for metric in next(iter(each.values())):
            scores[metric] = sum(part[metric] for part in each.values()) / len(each)
            for direction, part in each.items():
                if not metric.startswith("baseline"):
                    scores[f"{metric}_{direction[0] if metric == 'cycle_l1' else direction}"] = part[metric]
        return scores

    def _of_direction(self, gathered: Mapping[str, Tensor], direction: str, unchanged: float) -> dict[str, float]:
        fake, real = gathered[f"fake_{direction}"], gathered[f"real_{direction[-1]}"]
        scores = {"kid": kid(fake, real), "fid": fid(fake, real), "baseline_kid": unchanged}
        unit = max(abs(unchanged), _LEAST_BASELINE)  # an unbiased estimate can be negative
        scores["kid_ratio"] = scores["kid"] / unit
        for name in (*_OF_PICTURES, "baseline_l1"):
            if (rows := gathered.get(f"{name}_{direction}")) is not None:
                scores[name] = float(rows.double().mean())
        if goal_of(self._spec).metric == "penalized_kid":
            lost = max(self._spec.least_scene - scores["scene"], 0) if self._spec.least_scene else 0
            scores["penalized_kid"] = scores["kid_ratio"] + _SCENE_PENALTY * lost
            scores["baseline_penalized_kid"] = unchanged / unit
        return scores


def _score_picture(source: Tensor, fake: Tensor, target: Tensor | None) -> dict[str, Tensor]:
    source = to_signed(source)
    scores = {"scene": scene_correlation(fake, source)}
    if target is not None:
        target = to_signed(target)
        scores |= compare_pair(fake, target) | {"baseline_l1": F.l1_loss(as_channels(source, len(target)), target)}
    return scores


class SampleRanker(TranslationScorer):
    """Also scores each translation alone. The rows are those of the first direction, then those of the second."""

    def __init__(
        self, translators: Mapping[str, Translate], features: FeatureNetwork, spec: ModelSpec, domains: Domains
    ) -> None:
        super().__init__(translators, features, spec)
        self._photos = {"A": domains.a, "B": domains.b}
        self._rows = [(way, index) for way in translators for index in range(len(self._photos[way[0]]))]

    def score_samples(self, gathered: Mapping[str, Tensor]) -> SampleScores:
        ways = list(self._translators)
        columns = {"likeness": torch.cat([_likeness(gathered, way) for way in ways])}
        for name in _OF_PICTURES:
            if f"{name}_{ways[0]}" in gathered:
                columns[name] = torch.cat([gathered[f"{name}_{way}"] for way in ways])
        goal = Goal("l1", higher_is_better=False) if "l1" in columns else Goal("likeness", higher_is_better=True)
        ids = [f"{way[0]}/{self._photos[way[0]][index].file.name}" for way, index in self._rows]
        return SampleScores(columns, goal, ids)

    def draw_sample(self, row: int, load: Callable[[int], Batch]) -> Mapping[str, Image.Image]:
        direction, index = self._rows[row]
        (source, target), batch = direction.split("to"), load(index)
        pictures = {f"real {source}": batch[f"whole_{source}"][0]}
        [pictures[f"translated to {target}"]] = self._translators[direction](batch[f"whole_{source}"])
        if batch["paired"]:
            pictures[f"real {target}"] = batch[f"whole_{target}"][0]
        return {title: to_image(to_bytes(picture)) for title, picture in pictures.items()}


def _likeness(gathered: Mapping[str, Tensor], direction: str) -> Tensor:
    """Where each translation's features lie between the mean of its source domain, 0, and that of its target, 1."""
    source, target = (gathered[f"real_{side}"].mean(dim=0) for side in direction.split("to"))
    return (gathered[f"fake_{direction}"] - source) @ (target - source) / (target - source).square().sum()
