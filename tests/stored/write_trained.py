"""How `trained-0.1.0` was written: `python write_trained.py FOLDER [TASK ...]`, with that release on the path.

Each task gets generated data without a validation split, a small run that has learnt something and stops a few steps
short of its end, and what the release then made of it: scores, predictions and the rest of the run.

The data holds what a later version may treat differently, and must not for these runs: copies of one image, a
12-bit image, transparency, a colour profile, and a file with a suffix that the release did not read.
"""

import contextlib
import io
import json
import shutil
import struct
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image, ImageCms

from tests.support import results, rows

_LEFT = 4  # steps
_SHARED = "--data data --seed 3 --val-fraction 0.25 --keep 1 --device cpu --threads 1 --workers 0 --wandb.mode disabled"
_DRAWINGS = (".overlay.jpg", ".face0.png", ".texture.png", "poses.png")


def linear_profile():
    """sRGB's primaries with a gamma of 1, so that honouring the profile brightens an image."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for entry in range(struct.unpack_from(">I", profile, 128)[0]):
        tag, offset, _ = struct.unpack_from(">4sII", profile, 132 + 12 * entry)
        if tag.endswith(b"TRC"):
            struct.pack_into(">4s4xIH", profile, offset, b"curv", 1, 256)
    return bytes(profile)


def _make_unusual(deep, transparent, profiled):
    """Rewrite three PNG files."""
    Image.fromarray(np.array(Image.open(deep).convert("L"), np.uint16) * 16).save(deep)
    image = Image.open(transparent).convert("RGB")
    image.putalpha(Image.linear_gradient("L").resize(image.size).point(lambda value: 155 + value * 100 // 255))
    image.save(transparent)
    Image.open(profiled).convert("RGB").save(profiled, icc_profile=linear_profile())


def _cyclegan(data):
    from cyclegan.data.demo import write_demo_data

    write_demo_data(Path("all"))
    for name, count in {"trainA": 14, "trainB": 13, "testA": 4, "testB": 4}.items():
        (data / name).mkdir(parents=True)
        for index, file in enumerate(sorted(Path("all", name).iterdir())[:count]):
            Image.open(file).resize((36, 36)).save(data / name / f"{index}.png")
    shutil.rmtree("all")
    for name in ("trainA", "testA"):
        _make_unusual(*(data / name / f"{index}.png" for index in (1, 2, 3)))
    for index in (4, 5, 6):
        shutil.copy(data / "trainA" / f"{index}.png", data / "trainA" / f"copy-{index}.png")
    Image.open(data / "trainB/0.png").save(data / "trainB/unread.jfif", "JPEG")
    network = "--generator.width 4 --generator.blocks 1 --discriminator.width 4 --lr 3e-3 --ema 0.9"
    return 400, f"--preset demo {network}", "--input data/testA"


def _refinenet(data):
    from refinenet.data.demo import write_demo_data

    write_demo_data(Path("all"))
    for split, count in {"train": 20, "test": 4}.items():
        for kind in ("images", "masks"):
            (data / split / kind).mkdir(parents=True)
        for index in range(count):
            image = Image.open(f"all/{split}/images/{index:03d}.png").resize((64, 48), Image.Resampling.BOX)
            image.point(lambda value: value // 8 * 8).save(data / split / f"images/{index}.png")
            mask = Image.open(f"all/{split}/masks/{index:03d}.png").resize((64, 48), Image.Resampling.NEAREST)
            mask.save(data / split / f"masks/{index}.png")
        _make_unusual(*(data / split / f"images/{index}.png" for index in (1, 2, 3)))
    shutil.copy("all/classes.txt", data)
    shutil.rmtree("all")
    for kind in ("images", "masks"):
        for index in (4, 5, 6):
            shutil.copy(data / f"train/{kind}/{index}.png", data / f"train/{kind}/copy-{index}.png")
    Image.open(data / "train/images/0.png").save(data / "train/images/unread.jfif", "JPEG")
    network = "--encoder.name tiny --decoder.width 8 --encoder-optimizer.lr 0.02 --decoder-optimizer.lr 0.02"
    return 400, f"--preset demo {network} --stages.crop-size 48 --stages.shorter-side 48", "--input data/test/images"


def _east(data):
    from tests.east.support import write_pages

    for seed, (split, count) in enumerate({"train": 20, "test": 4}.items()):
        write_pages(data / split, count, seed, side=128, degrees=(-5, 5))
        _make_unusual(*(data / split / f"img_{index}.png" for index in (1, 2, 3)))
    for index in (4, 5, 6):
        shutil.copy(data / f"train/img_{index}.png", data / f"train/copy_{index}.png")
        shutil.copy(data / f"train/gt_img_{index}.txt", data / f"train/gt_copy_{index}.txt")
    Image.open(data / "train/img_0.png").save(data / "train/unread.jfif", "JPEG")
    network = "--network.encoder vgg --network.width 0.07 --lr 0.01 --augment.colour 0.7 --batch-size 6"
    return 700, f"--preset demo --sizes 128 --augment.crop 96 {network}", "--input data/test --crops --zip"


def _c3dpo(data):
    from c3dpo.data.demo import generate

    data.mkdir()
    np.savez(data / "train.npz", **generate(240, 0))
    np.savez(data / "test.npz", **generate(16, 1))
    np.savez("poses.npz", **generate(6, 2))
    network = "--network.width 32 --network.blocks 1 --network.basis 4 --canonical.width 16 --canonical.blocks 1"
    return 800, f"--preset demo {network} --batch-size 64", "--input poses.npz"


def _face3d(data):
    from tests.face3d.support import tiny_model, write_photos

    for seed, (split, count) in enumerate({"train": 20, "test": 4}.items()):
        write_photos(data / split, count, seed)
        _make_unusual(*(data / split / f"{index}.png" for index in (1, 2, 3)))
    for pattern in ("{}.png", "landmarks/{}.txt", "detections/{}.txt"):
        for index in (4, 5, 6):
            shutil.copy(data / "train" / pattern.format(index), data / "train" / pattern.format(f"copy-{index}"))
    Image.open(data / "train/0.png").save(data / "train/unread.jfif", "JPEG")
    tiny_model().write(data / "face_model.safetensors")
    network = "--network.encoder test_efficientnet --network.levels 1 --network.shrink 14 --batch-size 4"
    flags = f"--preset demo --face-model data/face_model.safetensors {network}"
    return 160, flags, "--input data/test --formats all --texture-size 32"


_RECIPES = {"cyclegan": _cyclegan, "refinenet": _refinenet, "east": _east, "c3dpo": _c3dpo, "face3d": _face3d}


def write(task):
    from accelvision_common.training import session

    main = import_module(f"{task}.__main__").main
    steps, flags, inputs = _RECIPES[task](Path("data"))
    stop = steps - _LEFT
    cadence = f"--steps {steps} --stop-after {stop} --log-every {stop // 4} --eval-every {stop} --save-every {stop}"
    with patch.object(session, "with_absolute_paths", lambda config: config):
        main(f"train --output run {flags} {cadence} {_SHARED}".split())
        shutil.copytree("run", "resumed")
        main("train --output resumed --log-every 1".split())
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        main("evaluate --model run --data data --device cpu".split())
    main(f"predict --model run --output predicted --device cpu {inputs}".split())

    files = sorted(path for path in Path("predicted").rglob("*") if path.is_file())
    expected = {
        "scores": json.loads(printed.getvalue()),
        "predict": inputs,
        "drawings": {file.name: Image.open(file).size for file in files if file.name.endswith(_DRAWINGS)},
        "next_rows": rows("resumed")[len(rows("run")) :],
        "results": {key: value for key, value in results("resumed").items() if key not in ("versions", "hardware")},
    }
    Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    for view in ("resumed", "run/samples"):
        shutil.rmtree(view)
    for view in ("run/report.html", "run/README.md", "run/.lock", *(f"predicted/{n}" for n in expected["drawings"])):
        Path(view).unlink(missing_ok=True)


if __name__ == "__main__":
    for name in sys.argv[2:] or _RECIPES:
        (folder := Path(sys.argv[1], name).resolve()).mkdir(parents=True)
        with contextlib.chdir(folder):
            write(name)
