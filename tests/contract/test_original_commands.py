"""An original's command line selects the original's data, and never the demo."""

from importlib import import_module
from pathlib import Path

import pytest
import yaml

from accelvision_common.cli.parsing import parse_config
from accelvision_common.errors import UserError
from tests.contract.subjects import TASKS
from tests.support import refused

ORIGINAL_FLAGS = yaml.safe_load(Path(__file__).with_name("original_flags.yaml").read_text())

_NYUD = {"datasets/nyud/a.png": "", "data/train.nyu": "a.png\tb.png\n", "data/val.nyu": "a.png\tb.png\n"}
_H36M = "data/datasets/c3dpo/h36m_train.json"
_LIST = "datalist/train/masks.txt"
# An original's flags, its default files, and the data and preset that they lead to.
CASES = {
    "cyclegan": ("--npu 0", {"datasets/maps/trainA/0.png": ""}, "datasets/maps", "paper"),
    "refinenet": ("--enc-backbone 50", _NYUD, "data/train.nyu", "light-nyud"),
    "east": ("--epoch_num 3", {"icpr/txt_10000/a.txt": ""}, "icpr", "paper"),
    "c3dpo": ("--MODEL.n_layers 3", {_H36M: ""}, _H36M, "paper"),
    "face3d": ("--name mine --gpu_ids 0", {_LIST: ""}, _LIST, "paper"),
}


def parse(task, line):
    table = import_module(f"{task}.original.flags").TRAIN_FLAGS
    return parse_config(import_module(task).PRESETS, line.split(), table, task, "")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize("task", TASKS)
def test_every_flag_of_the_original_is_accepted(task, capsys):
    def accepts(command, flag, value):
        """Whether parsing gets past the flag, to an unknown one that follows it."""
        line = [command, f"--{flag}", *(value or "").split(), "--zzzz"]
        message = refused(import_module(f"{task}.__main__").main, line, capsys)
        return "--zzzz" in message or (value is None and "no flag" not in message)

    Path("empty.yaml").write_text("{}\n")
    assert not accepts("train", "never_existed", "1")
    assert not accepts("train", "never_existed", None)
    for command, flags in (ORIGINAL_FLAGS[task] | {"check": ORIGINAL_FLAGS[task]["train"]}).items():
        assert [flag for flag, value in flags.items() if not accepts(command, flag, value)] == [], command


@pytest.mark.parametrize("task", TASKS)
def test_a_line_without_data(task):
    line, files, data, preset = CASES[task]
    with pytest.raises(UserError, match="Give --data PATH"):
        parse(task, line)
    write(files)
    config = parse(task, f"{line} --steps 2")
    assert (Path(config.data).resolve(), config.preset) == (Path(data).resolve(), preset)
    assert parse(task, f"{line} --data mine").data == "mine"
    assert parse(task, f"{line} --preset demo").data is None
    assert parse(task, "--steps 2").preset == "demo"


def test_a_flag_that_is_also_ours_finds_the_default_data_and_needs_none():
    assert parse("east", "--size 256").preset == "demo"
    write(CASES["east"][1])
    assert parse("east", "--size 256").data == "icpr"


def test_refinenets_default_lists_and_root_complete_each_other():
    write(_NYUD)
    for line in ("--enc-backbone 50", "--train-dir datasets/nyud", "--train-list-path data/train.nyu"):
        config = parse("refinenet", line)
        assert (Path(config.data).name, config.val_data) == ("train.nyu", "data/val.nyu")
        assert Path(*config.stages.each("root")[:1]) == Path(config.val_root) == Path("datasets/nyud").resolve()
    config = parse("refinenet", "--train-dir mine")
    assert (Path(config.data).name, config.val_data) == ("mine", None)


def test_refinenets_first_trainer():
    config = parse("refinenet", "--enc 101 --train-list a.txt --val-list b.txt b.txt b.txt --num-classes 9 9 9")
    assert (config.encoder.name, config.decoder.arch) == ("resnet101.tv_in1k", "light")
    assert (config.num_classes, config.val_data, config.decoder_optimizer.factors) == (9, "b.txt", (1, 0.5, 0.2))

    line = "--train-list a.txt --num-segm-epochs 3 4 --lr-enc 1e-3 1e-4 --batch-size 6 2 --mom-dec 0.8 0.8"
    config = parse("refinenet", f"{line} --snapshot-dir out")
    assert (config.encoder_optimizer.lr, config.encoder_optimizer.factors) == (1e-3, (1, 0.1))
    assert (config.stages.epochs, config.stages.batch_size, config.output) == ((3, 4), (6, 2), Path("out"))
    with pytest.raises(UserError, match="the same for every stage"):
        parse("refinenet", f"{line} --wd-dec 0.1 0.2")


def test_face3ds_other_default_files():
    arcface = "checkpoints/recog_model/ms1mv3_arcface_r50_fp16/backbone.pth"
    write({_LIST: "", "BFM/BFM_model_front.mat": "", arcface: ""})
    config = parse("face3d", "--name mine")
    assert (config.face_model, config.arcface, config.network.weights) == (Path("BFM"), Path(arcface), None)


@pytest.mark.parametrize("task", ["cyclegan", "face3d"])
def test_continue_train_resumes_a_run_of_ours(task, subjects, capsys):
    subject = subjects(task)
    subject.train("checkpoints/m", "--stop-after", 1)
    subject.main(["train", "--name", "m", "--continue_train", "--epoch_count", 3, "--stop-after", 2])
    said = capsys.readouterr().err
    assert "--epoch_count has no effect" in said
    assert "from step 1" in said
