from functools import partial

from accelvision_common.cli import workflows
from accelvision_common.cli.check import check_data
from accelvision_common.data.loading import read_data
from accelvision_common.engine import session
from tests.tint.data import TintDataset, write_demo_data
from tests.tint.predict import Classifier
from tests.tint.task import Tint


def train(config):
    return session.train(config, partial(read_data, TintDataset), Tint, write_demo_data)


check = partial(check_data, TintDataset)
evaluate = partial(workflows.evaluate, Classifier, TintDataset)
predict = partial(workflows.predict, Classifier)
export = partial(workflows.export, Classifier)
