from pathlib import Path

import numpy as np
from PIL import Image

import cyclegan
from cyclegan.__main__ import main

TINY = (
    "--ngf 4 --ndf 4 --netG resnet_2blocks --load_size 36 --crop_size 32 --pool_size 3 --batch_size 2 --steps 4 "
    "--score.features builtin --score.size 32 --wandb.mode disabled --device cpu --threads 1 --log-every 1"
).split()


def smooth_image(width, height, seed=0):
    """Smooth colour, so that resizing and compression change it little."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def write_images(folder, count, seed=0):
    folder.mkdir(parents=True)
    for index in range(count):
        smooth_image(40 + 3 * index, 45 - 2 * index, 100 * seed + index).save(folder / f"{seed}-{index}.png")


def write_pairs(folder, count, size=(40, 36)):
    """Side by side, each image with its negative."""
    folder.mkdir(parents=True)
    for index in range(count):
        half = np.asarray(smooth_image(*size, seed=index + 50 * len(folder.name)))
        Image.fromarray(np.hstack([half, 255 - half])).save(folder / f"{index}.png")


def cli(*arguments):
    main([str(argument) for argument in arguments])


def train(data, output, *arguments):
    cli("train", "--data", data, "--output", output, *TINY, *arguments)
    return Path(output)


SMALL = (
    "--load-size 32 --crop-size 32 --generator.width 6 --discriminator.width 4 --batch-size 2 --steps 4 "
    "--score.features builtin --score.size 32 --wandb.mode disabled --device cpu --threads 1 --log-every 1"
).split()
RANDOM_ENCODER = ["--encoder.name", "test_resnet", "--encoder.no-pretrained"]


def train_best(data, output, *arguments):
    cli("train", "--preset", "best", "--data", data, "--output", output, *SMALL, *RANDOM_ENCODER, *arguments)
    return Path(output)


def assert_export_agrees(model, export):
    """Whole, in tiles or strips, and at another size."""
    predictors = cyclegan.load(model), cyclegan.load(export)
    for size in [(9, 7), (37, 30), (150, 257), (1300, 3)]:
        for options in ({}, {"tile": 128}, {"size": 64, "strength": 0.5}):
            first, second = (np.asarray(predictor(smooth_image(*size), **options), int) for predictor in predictors)
            assert np.abs(first - second).max() <= 1, (size, options)


EXACT = ["--pool_size", "0"]


def tiny_run(folder):
    for seed, (name, count) in enumerate({"trainA": 7, "trainB": 6, "valA": 5, "valB": 5}.items()):
        write_images(folder / name, count, seed)
    for name, count in {"train": 6, "val": 3}.items():  # for --layout aligned
        write_pairs(folder / name, count)
    network = "--ngf 2 --ndf 2 --netG resnet_1blocks --load_size 36 --crop_size 32 --pool_size 3"
    return ["--data", str(folder), *network.split(), "--score.features", "builtin", "--score.size", "32"]


def tiny_inputs(folder):
    return folder / "valA"
