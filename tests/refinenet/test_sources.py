"""Which files become which split and which labels, from one source or several."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import refinenet
from accelvision_common.data.samples import fixed_keys
from accelvision_common.data.sources import read_splits
from accelvision_common.errors import UserError
from refinenet.config import Config
from refinenet.data.dataset import SegmentationDataset
from refinenet.segmentation.labels import VOID
from tests.exports import NAMES, coco_document, photo, stock_coco, write
from tests.refinenet.support import TINY, as_scored, blocks, photo_of, read, run, whole, write_pairs
from tests.support import last_weights

FIELD = ("soil", "weed", "crop")


def names(samples):
    return [Path(samples.describe(key)).stem for key in fixed_keys(range(len(samples or ())))]


def sizes(data):
    return [len(samples or ()) for samples in (data.train, data.val, data.test)]


def sample(image, mask, seed, labels=None):
    write(image, np.asarray(photo_of(blocks(seed))))
    write(mask, blocks(seed) if labels is None else labels)


def in_folders(split, seed):
    sample(f"data/{split}/images/{seed}.png", f"data/{split}/masks/{seed}.png", seed)


def side_by_side(split, seed):
    sample(f"data/{split}/{seed}.png", f"data/{split}/{seed}_mask.png", seed)


def append(path, line):
    write(path, (Path(path).read_text() if Path(path).exists() else "") + f"{line}\n")


def in_lists(split, seed):
    sample(f"data/a/{seed}.png", f"data/b/{seed}.png", seed)
    append(f"data/{split}.txt", f"a/{seed}.png b/{seed}.png")


def by_ids(split, seed):
    sample(f"data/images/{seed}.png", f"data/masks/{seed}.png", seed)
    append(f"data/splits/{split}.txt", seed)


def as_voc(split, seed):
    sample(f"data/JPEGImages/{seed}.png", f"data/SegmentationClass/{seed}.png", seed)
    append(f"data/ImageSets/Segmentation/{split}.txt", seed)


@pytest.fixture(params=[in_folders, side_by_side, in_lists, by_ids, as_voc])
def write_splits(request):
    def write_all(*splits):
        """Three samples for the first, and two for each other."""
        for seed, split in enumerate([splits[0], *splits, *splits]):
            request.param(split, seed)

    return write_all


@pytest.mark.parametrize(
    "splits", [("train", "eval"), ("train", "holdout"), ("TrainSet", "TestSet"), ("default", "Test")]
)
def test_held_out_names_are_not_trained_on(write_splits, splits):
    write_splits(*splits)
    data = read("data", val_fraction=0)
    assert sizes(data) == [3, 0, 2]
    assert any(splits[1] in name for name, role in data.findings.readings.items() if role == "test data")


def test_words_within_other_names_are_no_splits(write_splits):
    write_splits("dev_board", "mouse1_open_field_test", "mouse2_open_field_test")
    if Path("data/a").exists():  # lists that name no split are given one by one
        assert sizes(read(tuple(map(str, Path("data").glob("*.txt"))), val_fraction=0)) == [7, 0, 0]
    else:
        assert sizes(read("data", val_fraction=0)) == [7, 0, 0]


def test_another_sibling_is_refused_with_a_command_that_works(write_splits):
    write_splits("train", "val", "extra")
    with pytest.raises(UserError, match=r"(?s)extra.*--val-data") as error:
        read("data")
    train, val = re.search(r"--data (\S+) --val-data (\S+)", str(error.value)).groups()
    assert sizes(read((train, train.replace("train", "extra")), val_data=val)) == [5, 2, 0]


def commands(error):
    """The settings of each reading that an error offers."""
    lines = [shlex.split(line) for line in str(error.value).splitlines() if line.strip().startswith("--images")]
    return [
        {"images": tuple(line[1:at]), "annotations": tuple(line[at + 1 :])}
        for line in lines
        for at in [line.index("--annotations")]
    ]


def test_drive_is_refused_and_then_read_by_its_named_parts(capsys):
    for seed, split in enumerate(["test"] * 2 + ["training"] * 4, 1):
        vessels = blocks(seed, 2) * 255
        sample(
            f"DRIVE/{split}/images/{seed:02}_{split}.tif",
            f"DRIVE/{split}/1st_manual/{seed:02}_manual1.gif",
            seed,
            vessels,
        )
        write(f"DRIVE/{split}/mask/{seed:02}_{split}_mask.gif", np.pad(np.full((36, 52), 255, np.uint8), 2))
    with pytest.raises(UserError, match="1st_manual/, mask/") as error:
        read("DRIVE")
    manual, field_of_view = commands(error)
    assert read(None, val_fraction=0, **field_of_view).pixels[1] == 4 * 36 * 52
    data = read(None, val_fraction=0, **manual)
    assert sizes(data) == [4, 0, 2]
    np.testing.assert_array_equal(whole(data.test)["labels"], [blocks(1, 2), blocks(2, 2)])
    flags = ["--images", *manual["images"], "--annotations", *manual["annotations"]]
    run("train", *TINY, *flags, "--output", "run")
    capsys.readouterr()
    run("evaluate", "--model", "run", *flags)
    assert json.loads(capsys.readouterr().out)["samples"] == 2


@pytest.mark.parametrize("other", ["labels", "expert2", "masks_instance"])
def test_a_second_folder_of_labels_is_refused(other):
    for seed, split in enumerate(["train", "train", "val"]):
        sample(f"data/images/{split}/{seed}.png", f"data/masks/{split}/{seed}.png", seed)
        write(f"data/{other}/{split}/{seed}.png", blocks(seed + 50))
    with pytest.raises(UserError, match="several folders") as error:
        read("data")
    found = {Path(one["annotations"][0]).name: whole(read(None, **one).val)["labels"][0] for one in commands(error)}
    np.testing.assert_array_equal([found["masks"], found[other]], [blocks(2), blocks(52)])


@pytest.mark.parametrize("folders", [("first", "second"), ("masks/a", "masks/b"), ("masks", "masks/v2"), ("manual",)])
def test_each_folder_that_could_be_the_labels_gets_its_command(folders):
    for seed in range(2):
        for index, folder in enumerate(folders):
            sample(f"data/images/{seed}.png", f"data/{folder}/{seed}.png", seed, blocks(10 * index + seed))
    with pytest.raises(UserError, match="be the labels") as error:
        read("data")
    found = {one["annotations"][0]: read(None, val_fraction=0, **one).whole_train for one in commands(error)}
    assert found.keys() == {f"data/{folder}" for folder in folders}
    for index, folder in enumerate(folders):
        np.testing.assert_array_equal(whole(found[f"data/{folder}"])["labels"][0], blocks(10 * index))


def test_a_folder_of_other_images_is_counted():
    write_pairs("data", 4)
    for index in range(4):
        write(f"data/depth/{index}.png", np.random.default_rng(index).integers(256, size=(40, 56), dtype=np.uint8))
    data = read("data", val_fraction=0)
    assert data.findings.readings == {"data/images/": "images", "data/masks/": "masks"}
    assert "4 files, such as data/depth/0.png, are skipped" in data.findings.warnings[0]


def draft(path, seed, labels=None, classes=FIELD):
    """LabelMe's file for an image, with a rectangle for each block."""
    coarse = (blocks(seed) if labels is None else labels)[::8, ::8]
    shapes = [
        {"label": classes[label], "shape_type": "rectangle", "points": [[8 * x, 8 * y], [8 * x + 8, 8 * y + 8]]}
        for (y, x), label in np.ndenumerate(coarse)
        if classes[label]
    ]
    write(f"{path}.png", np.asarray(photo_of(blocks(seed))))
    write(f"{path}.json", {"shapes": shapes, "imagePath": f"{Path(path).name}.png"})


def masked(root, count=4, classes=FIELD, **options):
    write(write_pairs(root, count, **options) / "classes.txt", "\n".join(classes))


@pytest.mark.parametrize(
    ("masks", "drafts", "data"),
    [
        ("data", "data/drafts/labelme", "data"),
        ("data", "data/images", "data"),
        ("data/old", "data/new", "data"),
        ("old", "new", ("old", "new")),
        ("old", "new", ("new", "old")),
    ],
)
def test_masks_and_corrected_drafts_are_read_together(masks, drafts, data):
    masked(masks, 30)
    for seed in range(30, 36):
        draft(f"{drafts}/new{seed}", seed)
    found = read(data, val_fraction=0)
    assert (len(found.train), found.labels.names, found.findings.errors, found.findings.warnings) == (36, FIELD, [], [])
    assert found.pixels == np.bincount(np.ravel([blocks(seed) for seed in range(36)])).tolist()


def test_drafts_may_add_a_class_and_what_they_leave_uncovered_is_ignored():
    masked("data")
    draft("data/drafts/a", 9, classes=("", "stone", "crop"))
    data = read("data", val_fraction=0)
    assert data.labels.names == (*FIELD, "stone")
    np.testing.assert_array_equal(as_scored("data/drafts", data.labels)["labels"][0], np.array([VOID, 3, 2])[blocks(9)])
    Path("data/classes.txt").unlink()
    with pytest.raises(UserError, match=r"cannot be matched.*classes\.txt"):
        read("data")


def test_shapes_that_cover_their_images_get_no_background():
    draft("data/a", 0)
    assert read("data").labels.names == tuple(sorted(FIELD))
    assert read("data", uncovered="background").labels.names[0] == "background"


def test_an_image_with_a_mask_and_a_draft_is_used_once_or_refused():
    masked("data")
    draft("data/drafts/0", 0)
    assert (len((data := read("data", val_fraction=0)).train), data.findings.errors) == (4, [])
    corrected = blocks(0)
    corrected[:8, :8] = (corrected[0, 0] + 1) % 3
    draft("data/drafts/0", 0, corrected)
    data = read("data", val_fraction=0)
    assert names(data.train) == ["1", "2", "3"]
    assert re.search(r"drafts/0\.json: differs from .*masks/0\.png", data.findings.errors[0])


def test_sources_are_matched_by_name_and_the_test_split_adds_no_class():
    masked("a")
    masked("b", classes=("soil", "stone", "weed"), first=10)
    masked("test", classes=(*FIELD, "tyre"), first=20)
    data = read(("a", "b", "test"), val_fraction=0)
    assert (data.labels.names, sizes(data)) == ((*FIELD, "stone"), [8, 0, 4])
    np.testing.assert_array_equal(whole(data.whole_train)["labels"][4], np.array([0, 3, 1])[blocks(10)])


def test_ultralytics_masks_follow_their_label_mapping():
    for seed, split in enumerate(["fit", "fit", "check"]):
        sample(
            f"data/images/{split}/{seed}.png",
            f"data/gt/{split}/{seed}.png",
            seed,
            np.uint8([0, 7, 8, 9])[blocks(seed, 4)],
        )
    mapping = "label_mapping: {-1: ignore_label, 0: ignore_label, 7: 1, 8: 0, 9: 1}"
    write("data/data.yaml", f"train: images/fit\nval: images/check\nmasks_dir: gt\nnames: [road, no]\n{mapping}")
    for source in ("data", "data/data.yaml"):
        data = read(source)
        assert (data.labels.names, sizes(data)) == (("road", "no"), [2, 1, 0])
        np.testing.assert_array_equal(whole(data.val)["labels"][0], np.array([VOID, 1, 0, 1])[blocks(2, 4)])


@pytest.mark.parametrize("seed", range(5))
def test_the_hold_out_has_foreground_and_leaves_a_class_its_only_image(seed):
    for index in range(12):
        labels = np.zeros((40, 56), np.uint8)
        labels[:8] = {0: 2, 1: 1, 2: 1}.get(index, 0)
        sample(f"data/images/{index}.png", f"data/masks/{index}.png", index, labels)
    write("data/classes.txt", "\n".join(FIELD))
    data = read("data", seed=seed)
    assert all(data.pixels)
    assert {"1", "2"} & set(names(data.val))
    assert data.findings.warnings == ["validation cannot score these classes, since it has no sample of them: crop"]

    write("data/masks/2.png", np.zeros((40, 56), np.uint8))
    assert read("data", seed=seed).val is None


def test_a_class_that_only_validation_has_is_not_blamed_on_the_class_file():
    write_pairs("data/train", classes=2), write_pairs("data/val", first=10), write("data/classes.txt", "\n".join(FIELD))
    (warning,) = read("data").findings.warnings
    assert "Only the validation or test data has crop" in warning


@pytest.mark.parametrize("as_shapes", [False, True])
def test_a_video_is_in_one_split(as_shapes):
    for clip in range(6):
        for frame in range(3):
            name = f"clip{clip}_frame_{frame:04}"
            if as_shapes:
                draft(f"data/{name}", 3 * clip + frame)
            else:
                sample(f"data/images/{name}.png", f"data/masks/{name}.png", 3 * clip + frame)
    data = read("data", val_fraction=0.2)
    train, val = ({name.partition("_")[0] for name in names(samples)} for samples in (data.train, data.val))
    assert (len(train), len(val), train & val) == (5, 1, set())


def test_a_class_that_only_the_test_file_declares_is_no_class_of_the_model():
    for seed, (split, declared) in enumerate({"train": ["leaf", "stem"], "test": ["leaf", "bug"]}.items()):
        write(f"data/{split}/{seed}.png", np.asarray(photo_of(blocks(seed))))
        document = {
            "images": [{"id": 1, "file_name": f"{seed}.png", "width": 56, "height": 40}],
            "categories": [{"id": key, "name": name} for key, name in enumerate(declared, 1)],
            "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "segmentation": [[0, 0, 30, 0, 30, 30]]}],
        }
        write(f"data/{split}/_annotations.coco.json", json.dumps(document))
    data = read("data")
    assert (data.labels.names, sizes(data)) == (("background", "leaf", "stem"), [1, 0, 1])


def test_several_label_sets_in_one_folder_are_refused_with_steps_that_work():
    for seed in range(3):
        sample(f"data/Image_0{seed}L.jpg", f"data/Image_0{seed}L_1stHO.png", seed)
        write(f"data/Image_0{seed}L_2ndHO.png", blocks(seed, classes=2))
    with pytest.raises(UserError, match=r"--annotations.*into a folder"):
        read("data")
    for file in list(Path("data").glob("*HO.png")):
        (folder := Path(f"data_{file.stem[-5:]}")).mkdir(exist_ok=True)
        file.rename(folder / file.name)
    found = [read(None, images=("data",), annotations=(f"data_{name}",), val_fraction=0) for name in ("1stHO", "2ndHO")]
    assert [(len(data.train), data.labels.count) for data in found] == [(3, 3), (3, 2)]


@pytest.mark.parametrize("is_fork", [False, True])
def test_a_resumed_run_keeps_a_class_that_only_the_test_file_declares(is_fork):
    """Release 0.2 took the classes, and their order, from all files. The first run here gets the same ones."""

    def export(declaring):
        for split, seeds in {"train": (0, 1, 2), "val": (3,), "test": (4,)}.items():
            document = coco_document(seeds)
            if split in declaring:
                document["categories"].insert(0, {"id": 1, "name": "stone"})
            write(f"data/{split}/_annotations.coco.json", document)
            for row, seed in enumerate(seeds):
                write(f"data/{split}/{row}.png", photo(seed))

    train = ["train", *TINY, "--data", "data", "--save-every", 1]
    export(declaring=("train", "val", "test"))
    run(*train, "--output", "whole")
    export(declaring=("test",))
    assert read("data").labels.names == ("background", *NAMES)

    shutil.copytree("whole/checkpoints/step-0000001", "resumed/checkpoints/step-0000001")
    fork = ["--resume-from", "whole/checkpoints/step-0000001", "--output", "fork"]
    run(*train, *(fork if is_fork else ["--output", "resumed"]))
    resumed = "fork" if is_fork else "resumed"
    assert refinenet.load(resumed).class_names == ("background", "stone", *NAMES)
    torch.testing.assert_close(last_weights(resumed), last_weights("whole"), rtol=0, atol=0)


def test_shapes_have_the_digests_that_stored_runs_recorded():
    """The values are those of release 0.2. With others, its runs would lose their best score when they resume."""
    stock_coco(Path("data"))
    splits = read_splits(SegmentationDataset(Config(data="data")))
    digests = sorted(one.mask.digest[:16] for records in splits.values() for one in records)
    assert digests == ["07b9dcf1f2b7bfd4", "1545eb4da6435897", "73f9cb13b8ecb955", "d2a3bf57476b8f42"]
