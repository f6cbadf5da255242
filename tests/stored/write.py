"""`python -m tests.stored.write format-N` adds runs of each task and recipe, stopped halfway, in today's formats.

Run it once for each new format version. What is already here stands for users' runs, and is never rewritten.
"""

import contextlib
import json
import shutil
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import torch
from safetensors.torch import save_file

from accelvision_common.storage import config_file
from tests.contract.subjects import TASKS, Subject
from tests.support import onnx_spec, rows

PROBE = "probe.safetensors"
"""The network's inputs, by their position, and its `output`."""

_SCORE = "--score.features builtin --score.size 32 --load-size 32 --crop-size 32"
_ENCODER = "--encoder.name test_resnet --encoder.no-pretrained"
RECIPES = {
    "best": {
        "cyclegan": f"{_SCORE} {_ENCODER} --generator.width 6 --discriminator.width 4",
        "refinenet": "--encoder.name test_vit --encoder.no-pretrained --size 64 --decoder.patch-stride 16 "
        "--stages.crop-size 48 --decoder.width 4",
        "east": "--network.encoder vgg --network.width 0.1 --augment.crop 64 --resize.scale 1",
        "c3dpo": "--network.width 16 --network.blocks 1 --canonical.width 8 --canonical.blocks 1 "
        "--regressor.width 32 --regressor.blocks 1",
        "face3d": "--network.encoder test_resnet --network.no-pretrained --network.levels 2 --landmarks.size 32 "
        "--landmarks.renders 4 --face-model data/face_model.safetensors",
    },
    "pix2pix": {"cyclegan": f"{_SCORE} --layout aligned --generator.levels 5 --ngf 4 --ndf 4"},
}


def widened(tensor):
    return tensor.float() if tensor.is_floating_point() else tensor


def write(task, preset=None):
    subject = Subject.create(task, Path("data"))
    if preset:
        subject = replace(
            subject, flags=["--data", "data", "--preset", preset, *RECIPES[preset][task].split()], exact=[]
        )
    for unpaired in Path("data").glob("*[AB]") if preset == "pix2pix" else ():
        shutil.rmtree(unpaired)
    with patch.object(config_file, "with_absolute_paths", lambda config: config):
        subject.train("run", "--stop-after", 3, "--keep", 1, *subject.exact)
        shutil.copytree("run", "resumed")
        subject.train("resumed", "--stop-after", 4, *subject.exact)
    Path("next_row.json").write_text(json.dumps(rows("resumed")[3], indent=2) + "\n")
    for view in ("resumed", "run/samples"):
        shutil.rmtree(view)
    for view in ("report.html", "README.md", ".lock"):
        Path("run", view).unlink(missing_ok=True)
    write_probe(import_module(task).load("run").network, onnx_spec(task, "run"))


@torch.no_grad()
def write_probe(network, spec):
    inputs = [one.half() if one.is_floating_point() else one for one in spec.examples[-1].values()]
    output = network(*map(widened, inputs)).contiguous()
    save_file({"output": output, **{str(number): one for number, one in enumerate(inputs)}}, PROBE)


if __name__ == "__main__":
    for preset, tasks in {None: TASKS, **RECIPES}.items():
        for name in tasks:
            (folder := Path(__file__).parent / "-".join(filter(None, (sys.argv[1], preset))) / name).mkdir(parents=True)
            with contextlib.chdir(folder):
                write(name, preset)
