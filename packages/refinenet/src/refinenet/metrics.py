"""Scores, all from one confusion matrix over the whole split."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from accelvision_common.data.samples import Batch
from accelvision_common.task import Measures, Sum
from refinenet.data.labels import VOID, Labels
from refinenet.segmentation import Segmenter


def confusion_matrix(predicted: Tensor, labels: Tensor, count: int) -> Tensor:
    """Pixels by label (row) and prediction (column). Unlike `bincount`, it does not wait for the device."""
    cells = torch.where(labels == VOID, count * count, labels.long() * count + predicted).flatten()
    return cells.new_zeros(count * count + 1).scatter_add_(0, cells, torch.ones_like(cells))[:-1].view(count, count)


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
    def __init__(self, segmenter: Segmenter, labels: Labels) -> None:
        self._segmenter, self._labels = segmenter, labels

    def evaluate(self, batch: Batch) -> Measures:
        return self.compare([self._segmenter(image) for image in batch["image"]], batch["labels"])

    def compare(self, predicted: Sequence[Tensor], labels: Sequence[Tensor]) -> Measures:
        guesses, truths = (torch.cat([one.flatten() for one in maps]) for maps in (predicted, labels))
        return {"confusion": Sum(confusion_matrix(guesses, truths, self._labels.count))}

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        return scores(gathered["confusion"], self._labels)
