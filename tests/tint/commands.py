from functools import partial

from accelvision_common.atomic import write_text
from accelvision_common.cli.check import check_data
from accelvision_common.data.loading import read_data, read_scored
from accelvision_common.devices.runtime import Runtime
from accelvision_common.engine import session
from accelvision_common.engine.evaluation import score
from accelvision_common.inference.folders import predict_pictures
from accelvision_common.storage.model_file import read_model
from tests.tint.config import CLASSES, Config
from tests.tint.data import TintDataset, pixels, write_demo_data
from tests.tint.task import Tint


def train(config):
    return session.train(config, partial(read_data, TintDataset), Tint, write_demo_data)


def check(config):
    check_data(TintDataset, config)


def evaluate(args):
    runtime = Runtime(args.device, "fp32")
    return score(runtime, _load(args.model).to(runtime.device), read_scored(TintDataset, args, None, Config.task))


def predict(args):
    runtime = Runtime(args.device, "fp32")
    network = _load(args.model).network.to(runtime.device)

    def classify(file, outputs):
        write_text(outputs[0], CLASSES[network(pixels(file)[None].to(runtime.device) / 255).argmax()])

    predict_pictures(runtime, args.input, args.output, ["{}.txt"], classify, columns=args.columns)


def _load(source):
    model = read_model(source, Config.task)
    task = Tint(Config(**model.settings), data=None)
    task.load_state_dict(model.weights)
    return task.eval()
