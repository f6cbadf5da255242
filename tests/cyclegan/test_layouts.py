"""Which folders are read as which domain and split, and which files are pairs."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from accelvision_common.config.recipes import Budget, Choices
from accelvision_common.data.loading import read_data
from accelvision_common.errors import UserError
from cyclegan.__main__ import main
from cyclegan.config import PRESETS
from cyclegan.data.dataset import TranslationDataset
from cyclegan.methods.painter.recipe import derive
from cyclegan.model import StoredModel
from tests.contract.test_worst_samples import rows_of
from tests.cyclegan.support import SMALL, cli, smooth_image, train_best, write_pairs
from tests.cyclegan.test_data import everything, read
from tests.cyclegan.test_flags import parse
from tests.support import last_weights, refused, results

QUICK = ["--preset", "quick", *SMALL, "--steps", "1", "--generator.blocks", "0", "--output", "run"]


def write(*folders, count=4):
    """Unrelated images, numbered alike in each folder."""
    for folder in folders:
        Path("data", folder).mkdir(parents=True)
        for index in range(count):
            smooth_image(40, 36, [index, *folder.encode()]).save(f"data/{folder}/{index:04}.png")


def read_line(line):
    return read_data(TranslationDataset, parse(f"--preset quick --val-fraction 0 {line}"))


def sizes(data):
    return tuple(len(samples or ()) for samples in (data.train, data.val, data.test))


def offered(line="--data data"):
    """The data that each command in the refusal reads."""
    with pytest.raises(UserError) as error:
        read_line(line)
    return [read_line(command) for command in str(error.value).splitlines() if command.startswith("    --")]


def evaluate(capsys, *arguments):
    capsys.readouterr()
    cli("evaluate", "--model", "run", *arguments)
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("pattern", ["{}{}", "{}_{}", "{}/{}", "{1}/{0}"])
@pytest.mark.parametrize("held_out", ["test", "holdout", "TestSet", "eval"])
def test_domain_folders_follow_the_rule_for_split_names(pattern, held_out):
    write(*(pattern.format("train", side) for side in "AB"))
    write(*(pattern.format(held_out, side) for side in "AB"), count=2)
    data = read_line("--data data")
    assert sizes(data) == (4, 0, 2)
    assert data.findings.readings["data/" + pattern.format(held_out, "B")] == "domain B, test data"


@pytest.mark.parametrize(("first", "second"), [("train", "holdout"), ("default", "Test_Set")])
def test_side_by_side_folders_follow_the_rule_for_split_names(first, second):
    write_pairs(Path("data", first), 4)
    write_pairs(Path("data", second), 2)
    assert sizes(read_line("--data data")) == (4, 0, 2)


@pytest.mark.parametrize("sides", [["A", "B"], [""]])
def test_a_sibling_that_names_no_split_is_refused_with_commands_that_work(sides):
    write(*(f"{name}{side}" for name in ("train", "dev_board", "test") for side in sides))
    assert [sizes(data) for data in offered()] == [(8, 0, 4), (4, 0, 4)]


def test_two_folders_inside_a_split_are_refused_with_a_command_for_each_reading():
    write("train/horses", "train/zebras", "test/horses", "test/zebras")
    domains, side_by_side = offered()
    assert (sizes(domains), domains.domains.paired) == ((4, 0, 4), False)
    assert domains.domains.b[0].file.location == "data/train/zebras/0000.png"
    assert (sizes(side_by_side), side_by_side.domains.paired) == ((8, 0, 8), True)
    assert [sizes(data) for data in offered("--data data/train")] == [(4, 0, 0), (8, 0, 0)]
    assert sizes(read_line("--dataroot data --dataset_mode aligned")) == (8, 0, 8)


def test_images_outside_the_layout_are_counted():
    write("trainA", "trainB", "A", "B", "results")
    data = read_line("--data data")
    assert sizes(data) == (4, 0, 0)
    assert data.findings.warnings[0].startswith("12 images, such as data/A/0000.png")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--domain-a data/trainA", "--domain-b"),
        ("--domain-a data --domain-b data/trainB", "inside the other"),
        ("--domain-a data/trainA/0000.png --domain-b data/trainB", "not a folder of images"),
        ("--data data pairs", "pairs/train/"),
    ],
)
def test_unusable_sources_are_refused(line, message, capsys):
    write("trainA", "trainB")
    write_pairs(Path("pairs/train"), 2)
    assert message in refused(main, ["check", *shlex.split(line)], capsys)


def test_files_pair_within_their_own_source():
    write("x", "y", "u", "v")
    domains = read_line("--paired --domain-a data/x data/u --domain-b data/y data/v").domains
    folders = {tuple(one.file.source.parent.name for one in pair) for pair in zip(domains.a, domains.b, strict=True)}
    assert (len(domains.a), folders) == (8, {("x", "y"), ("u", "v")})


@pytest.mark.parametrize("count", [20, 23])
def test_equal_names_are_no_pairs_but_are_held_out_together(count):
    write("trainA", count=20)
    write("trainB", count=count)
    data = read("data", val_fraction=0.2)
    assert "pairs" not in data.findings.counts["train"]
    assert not everything(data.val)["paired"]
    held = {one.file.name for one in [*data.val.domains.a, *data.val.domains.b]}
    assert held.isdisjoint(one.file.name for one in [*data.domains.a, *data.domains.b])


@pytest.mark.parametrize("seed", range(4))
def test_a_small_domain_whose_names_all_occur_in_the_other_is_validated(seed):
    write("trainA", count=12)
    write("trainB", count=120)
    assert len(read("data", seed=seed).val.domains.a) >= 2


def test_named_domains_train_resume_and_evaluate(capsys):
    write("horses", "zebras", count=10)
    named = ["--domain-a", "data/horses", "--domain-b", "data/zebras"]
    cli("train", *named, *QUICK, "--steps", 2, "--stop-after", 1)
    cli("train", "--output", "run")
    assert "l1" not in results("run")["best"]
    assert "l1" not in evaluate(capsys, *named)
    assert evaluate(capsys, *named, "--paired")["l1"] > 0


@pytest.mark.parametrize("paired", [False, True])
def test_evaluate_takes_the_layout_that_suits_the_model(paired, capsys):
    write("trainA", "trainB", "testA", "testB")
    write_pairs(Path("data/train"), 4)
    write_pairs(Path("data/val"), 3)
    cli("train", "--data", "data", *QUICK, *["--paired"] * paired)
    scores = evaluate(capsys, "--data", "data")
    assert (scores["samples"], "l1" in scores) == ((3, True) if paired else (8, False))
    assert "l1" not in evaluate(capsys, "--data", "data", "--unpaired")


@pytest.mark.parametrize(
    ("folders", "flags", "scored"),
    [
        (["train"], [], 3),
        (["trainA", "trainB"], ["--paired"], 6),
        (["trainA", "trainB"], ["--direction", "BtoA"], 6),
        (["trainA", "trainB"], ["--paired", "--only", "BtoA"], 6),
    ],
)
def test_evaluate_leaves_out_training_images_and_marks_them(folders, flags, scored, capsys):
    write(*folders, count=12)
    cli("train", "--data", "data", "--val-fraction", 0.25, *QUICK, *flags)
    scores, best = evaluate(capsys, "--data", "data", "--output", "scores"), results("run")["best"]
    assert (scores["samples"], scores["trained_on"]) == (scored, 0)
    for name in (results("run")["goal"], "kid_ratio", "kid_ratio_low", "kid_ratio_high"):
        assert scores[name] == pytest.approx(best[name], rel=1e-3, abs=1e-6)
    held = {one.file.name for one in read("data", val_fraction=0.25).val.domains.a}
    header, *rows = rows_of("scores")
    marks = [{row[header.index("trained_on")] for row in rows if (row[0][2:] in held) == is_held} for is_held in (0, 1)]
    assert [len(values) for values in marks] == [1, 1]
    assert marks[0] != marks[1]


@pytest.mark.parametrize("most", [1, 2, 3, 6])
@pytest.mark.parametrize("kind", ["unpaired", "paired", "side by side"])
def test_a_limit_on_validation_keeps_two_images_of_each_domain(kind, most):
    write(*(["train", "val"] if kind == "side by side" else ["trainA", "trainB", "valB"]))
    if kind != "side by side":
        write("valA", count=20 if kind == "unpaired" else 4)
    domains = read("data", paired=kind == "paired", max_val_samples=most).val.domains
    assert min(len(domains.a), len(domains.b)) >= 2


def test_a_run_with_two_validation_samples_finishes():
    write("trainA", "trainB", "valA", "valB")
    cli("train", "--data", "data", *QUICK, "--max-val-samples", 2)
    assert np.isfinite(results("run")["best"]["kid"])


def test_the_test_split_does_not_change_the_weights():
    write("trainA", "trainB", "testA", "testB")
    train_best("data", "first", "--val-fraction", 0, "--steps", 1)
    for side in "AB":
        shutil.rmtree(f"data/test{side}")
    train_best("data", "second", "--val-fraction", 0, "--steps", 1)
    torch.testing.assert_close(last_weights("first"), last_weights("second"), rtol=0, atol=0)


def test_best_keeps_the_architecture_and_size_of_the_init_model(trained):
    write("trainA", "trainB")
    parent = StoredModel.read(train_best("data", "parent", "--steps", 1)).spec

    def derived(init):
        choices = Choices(parse(f"--preset best --data data --init {init}"), PRESETS["best"])
        derive(choices, read_data(TranslationDataset, choices.config), Budget(600, False, 1, 1))
        return choices.config

    config = derived("parent")
    assert (config.generator, config.discriminator) == (parent.generator, parent.discriminator)
    assert (config.load_size, config.encoder.name) == (32, "test_resnet")
    with pytest.raises(UserError, match="--preset"):
        derived(trained)
