"""What `evaluate --output` writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor

from accelvision_common.atomic import to_json
from accelvision_common.console import say
from accelvision_common.data.samples import Batch, Samples, fixed_keys
from accelvision_common.devices.runtime import Runtime
from accelvision_common.storage.layout import RunLayout
from accelvision_common.storage.outputs import Outputs
from accelvision_common.task import SampleScorer, Scorer
from accelvision_common.tracking.worst_samples import Ranking

_SCORES, _SAMPLES = "scores.json", "samples.csv"


@runtime_checkable
class Reporter(Protocol):
    """A scorer that has files of its own to add."""

    report_files: Sequence[str]

    def write_report(self, gathered: Mapping[str, Tensor], folder: Path, outputs: Outputs) -> None: ...


@dataclass(frozen=True)
class EvaluationFiles:
    folder: Path
    outputs: Outputs
    scorer: Scorer
    samples: Samples
    runtime: Runtime

    @property
    def _page(self) -> Path:
        is_run = RunLayout(self.folder).is_run()  # which has a report of its own
        return self.folder / ("worst-samples.html" if is_run else "report.html")

    def check(self) -> None:
        paths = [self.folder / _SCORES]
        if isinstance(self.scorer, SampleScorer):
            paths += [self.folder / _SAMPLES, self._page]
        if isinstance(self.scorer, Reporter):
            paths += [self.folder / name for name in self.scorer.report_files]
        self.outputs.check(paths)

    @torch.no_grad()
    def write(self, gathered: Mapping[str, Tensor], scores: Mapping[str, float], **facts: Any) -> None:
        """`facts` name the task, the model and the data."""
        self.outputs.write_text(self.folder / _SCORES, to_json(scores, indent=2) + "\n")
        if isinstance(self.scorer, Reporter):
            self.scorer.write_report(gathered, self.folder, self.outputs)
        say(f"Wrote the scores to {self.folder}")
        if isinstance(self.scorer, SampleScorer):
            ranking = Ranking.of(self.scorer.score_samples(gathered), self.samples.ids)
            with self.outputs.writing(self.folder / _SAMPLES) as scratch:
                ranking.write_csv(scratch)
            draw = partial(self.scorer.draw_sample, load=self._load)
            self.outputs.write_text(self._page, ranking.page(draw, scores=scores, **facts))
            say(f"The worst samples are drawn in {self._page}")

    def _load(self, index: int) -> Batch:
        batch: Batch = self.runtime.to_device(self.samples.batch(fixed_keys([index])))
        return batch
