"""The commands that every task has, other than `train`."""

from functools import partial

from accelvision_common.cli import workflows
from accelvision_common.cli.check import check_data
from east.data.dataset import TextDataset
from east.predict import TextDetector

check = partial(check_data, TextDataset)
evaluate = partial(workflows.evaluate, TextDetector, TextDataset)
predict = partial(workflows.predict, TextDetector)
convert = partial(workflows.convert, TextDetector)
export = partial(workflows.export, TextDetector)
