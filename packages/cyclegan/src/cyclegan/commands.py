"""The commands that every task has, other than `train`."""

from functools import partial

from accelvision_common.cli import workflows
from accelvision_common.cli.check import check_data
from cyclegan.data.dataset import TranslationDataset
from cyclegan.predict import Translator

check = partial(check_data, TranslationDataset)
evaluate = partial(workflows.evaluate, Translator, TranslationDataset)
predict = partial(workflows.predict, Translator)
convert = partial(workflows.convert, Translator)
export = partial(workflows.export, Translator)
