"""The commands that every task has, other than `train`."""

from functools import partial

from accelvision_common.cli import workflows
from accelvision_common.cli.check import check_data
from face3d.data.dataset import FaceDataset
from face3d.predict import FaceReconstructor

check = partial(check_data, FaceDataset)
evaluate = partial(workflows.evaluate, FaceReconstructor, FaceDataset)
predict = partial(workflows.predict, FaceReconstructor)
convert = partial(workflows.convert, FaceReconstructor)
export = partial(workflows.export, FaceReconstructor)
