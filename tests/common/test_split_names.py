"""The one rule by which names say splits."""

from pathlib import Path

import pytest

from accelvision_common.data.findings import Findings
from accelvision_common.data.sources import _named_splits
from accelvision_common.data.splits.names import UNSPLIT, assign_splits
from accelvision_common.errors import UserError


def splits(names, findings=None):
    found = assign_splits([Path("root", name) for name in names.split()], Path("root"), findings)
    return " ".join("-" if split == UNSPLIT else split for split in found.values())


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Training Valid TESTING", "train val test"),
        ("train.json eval.json", "train test"),
        ("train eval test", "train val test"),
        ("train eval holdout", "train val test"),
        ("train val held_out", "train val test"),
        ("TrainSet TestSet", "train test"),
        ("helen/trainset helen/testset afw", "train test -"),
        ("default Test", "train test"),
        ("instances_default.json instances_Validation.json", "train val"),
        ("instances_train2017.json person_keypoints_val2017.json", "train val"),
        ("cmu17_train.json.gz cmu17_test.json.gz", "train test"),
        ("ch4_training_images ch4_test_images", "train test"),
        ("0325updated.task1train(626p) task1&2_test(361p)", "train test"),
        ("trainA trainB testA", "train train test"),
        ("data/train-00000-of-00002.parquet data/validation-00000-of-00001.parquet", "train val"),
        ("images/train/test_track images/val", "train val"),
        ("images test/images", "- test"),
        (". test", "- test"),
        ("street street_test", "- test"),
        ("dev_board office", "- -"),
        ("mouse1_open_field_test.csv mouse2_open_field_test.csv", "- -"),
        ("mouse1_open_field_test.csv mouse1_maze.csv", "- -"),
        ("contest latest device constraint", "- - - -"),
        ("default office", "- -"),
    ],
)
def test_names_say_splits(names, expected):
    assert splits(names) == expected


@pytest.mark.parametrize(
    "names",
    ["train dev_board", "train val extra", "test office", "train images", "train .", "cmu_train.json mpii_test.json"],
)
def test_another_sibling_of_a_named_split_is_refused(names):
    with pytest.raises(UserError, match=r"--data .* --val-data .* --test-data"):
        splits(names)


def test_it_says_what_became_which_split():
    splits("a/train a/eval.json b", findings := Findings())
    assert findings.readings == {"a/eval.json": "test data", "a/train": "training data"}


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ("home/dev/cats/batch1 mnt/batch2", [UNSPLIT, UNSPLIT]),
        ("eval/cats/images more/images", [UNSPLIT, UNSPLIT]),
        ("raw test/images", [UNSPLIT, "test"]),
        ("street street_test", [UNSPLIT, "test"]),
        ("train/site1 val/site2", ["train", "val"]),
    ],
)
def test_a_distant_parent_folder_does_not_name_the_split_of_a_source(sources, expected):
    assert _named_splits(sources.split()) == expected
