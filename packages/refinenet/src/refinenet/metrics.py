"""Scores, all from one confusion matrix over the whole split."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from accelvision_common.atomic import to_json
from accelvision_common.data.samples import Batch
from accelvision_common.inference.tiling import strips
from accelvision_common.storage.outputs import Outputs
from accelvision_common.task import Measures, Sum
from refinenet.data.labels import VOID, Labels
from refinenet.drawing import confusion_picture
from refinenet.segmentation import decide

if TYPE_CHECKING:
    from refinenet.predict import Segmenter


def confusion_matrix(predicted: Tensor, labels: Tensor, count: int) -> Tensor:
    """Pixels by label (row) and prediction (column). Unlike `bincount`, it does not wait for the device."""
    counts = labels.new_zeros(count * count + 1, dtype=torch.int64)
    for rows in strips(len(labels), 4 * labels[0].numel()):  # each pixel takes several int64s on the way
        cells = torch.where(
            labels[rows] == VOID, count * count, labels[rows].long() * count + predicted[rows]
        ).flatten()
        counts.scatter_add_(0, cells, torch.ones_like(cells))
    return counts[:-1].view(count, count)


def scores(confusion: Tensor, labels: Labels) -> dict[str, float]:
    """A class that is neither labelled nor predicted has no IoU, and nor has the ignored one."""
    correct, actual, predicted = confusion.diag().tolist(), confusion.sum(1).tolist(), confusion.sum(0).tolist()
    iou = {
        name: correct[index] / (actual[index] + predicted[index] - correct[index])
        for index, name in enumerate(labels.names)
        if actual[index] or (predicted[index] and index != labels.ignore)
    }
    return {
        "mean_iou": _mean(list(iou.values())),
        "pixel_accuracy": sum(correct) / max(sum(actual), 1),
        "mean_accuracy": _mean([hits / total for hits, total in zip(correct, actual, strict=True) if total]),
        **{f"iou/{name}": value for name, value in iou.items()},
    }


def _mean(values: Sequence[float]) -> float:
    return sum(values) / max(len(values), 1)


class SegmentationScorer:
    report_files: Sequence[str] = ("confusion.json", "confusion.png")

    def __init__(self, segmenter: "Segmenter", labels: Labels) -> None:
        self._segmenter, self._labels = segmenter, labels

    def evaluate(self, batch: Batch) -> Measures:
        return self.compare(self._segmenter.logits(batch["image"]), batch["labels"])

    def compare(self, logits: Sequence[Sequence[Tensor]], labels: Sequence[Tensor]) -> Measures:
        """From the logits of each picture's views."""
        pairs = zip(logits, labels, strict=True)
        each = [confusion_matrix(decide(views, truth.shape), truth, self._labels.count) for views, truth in pairs]
        return {"confusion": Sum(torch.stack(each).sum(dim=0))}

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        return scores(gathered["confusion"], self._labels)

    def write_report(self, gathered: Mapping[str, Tensor], folder: Path, outputs: Outputs) -> None:
        confusion, (table, picture) = gathered["confusion"], self.report_files
        outputs.write_text(
            folder / table, to_json({"classes": self._labels.names, "pixels": confusion.tolist()}) + "\n"
        )
        with outputs.writing(folder / picture) as scratch:
            confusion_picture(confusion, self._labels).save(scratch)
