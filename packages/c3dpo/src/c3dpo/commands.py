"""The commands that every task has, other than `train`."""

from functools import partial

from accelvision_common.cli import workflows
from accelvision_common.cli.check import check_data
from c3dpo.data.dataset import KeypointDataset
from c3dpo.predict import PoseLifter

check = partial(check_data, KeypointDataset)
evaluate = partial(workflows.evaluate, PoseLifter, KeypointDataset)
predict = partial(workflows.predict, PoseLifter)
convert = partial(workflows.convert, PoseLifter)
export = partial(workflows.export, PoseLifter)
