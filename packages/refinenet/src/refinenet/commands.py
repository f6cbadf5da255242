"""The commands that every task has, other than `train`."""

from functools import partial

from accelvision_common.cli import workflows
from accelvision_common.cli.check import check_data
from refinenet.data.dataset import SegmentationDataset
from refinenet.predict import Segmenter

check = partial(check_data, SegmentationDataset)
evaluate = partial(workflows.evaluate, Segmenter, SegmentationDataset)
predict = partial(workflows.predict, Segmenter)
convert = partial(workflows.convert, Segmenter)
export = partial(workflows.export, Segmenter)
