"""Splits, groups and named parts, in each layout and as public data sets arrive."""

import shlex
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from accelvision_common.data.loading import read_data
from accelvision_common.errors import UserError
from face3d.config import Config
from face3d.data.dataset import FaceDataset
from face3d.data.points import format_points
from face3d.geometry.landmarks import flip_y
from tests.face3d.test_formats import FACES, SIZE, coco, dlib_text, pts_text, read, write

KINDS = ["landmarks", "pts", "xml"]


def image(name):
    path = Path("data", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = np.random.default_rng(zlib.crc32(name.encode())).integers(0, 256, (4, 4, 3), dtype=np.uint8)
    Image.fromarray(coarse).resize(SIZE).save(path)
    return path


def labelled(kind, folder, stems=("a", "b", "c")):
    for stem in stems:
        path = image(f"{folder}/{stem}.png")
        if kind == "pts":
            write(path.with_suffix(".pts"), pts_text(FACES[0]))
        elif kind == "landmarks":
            write(path.parent / f"landmarks/{stem}.txt", format_points(flip_y(FACES[0], SIZE[1])))
    if kind == "xml":
        write(f"data/{folder}.xml", dlib_text({f"{folder}/{stem}.png": FACES[:1] for stem in stems}))


def read_flags(line):
    settings = {}
    for word in shlex.split(line):
        if word.startswith("--"):
            name = word[2:].replace("-", "_")
        else:
            settings[name] = (*settings.get(name, ()), word)
    return read_data(FaceDataset, Config(preset="demo", val_fraction=0, **settings))


def sizes(data):
    assert not data.findings.errors
    return tuple(len(samples or ()) for samples in (data.train, data.val, data.test))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("first", "second"), [("train", "eval"), ("training", "holdout"), ("default", "TestSet")])
def test_held_out_names_are_not_trained_on(kind, first, second):
    labelled(kind, first)
    labelled(kind, second, "de")
    data = read("data")
    assert sizes(data) == (3, 0, 2)
    assert any(second in name and "test data" in reading for name, reading in data.findings.readings.items())


@pytest.mark.parametrize("kind", KINDS)
def test_a_split_word_among_others_names_no_split(kind):
    for folder in ("dev_board", "mouse1_open_field_test", "mouse2_open_field_test"):
        labelled(kind, folder)
    assert sizes(read("data")) == (9, 0, 0)
    labelled(kind, "train")
    with pytest.raises(UserError, match=r"dev_board.*--val-data"):
        read("data")


def test_unlabelled_images_beside_the_splits_are_counted():
    labelled("landmarks", "train")
    image("results/a.png")
    data = read("data")
    assert sizes(data) == (3, 0, 0)
    assert "data/results/a.png is skipped" in data.findings.warnings[0]


def test_sources_in_several_formats_and_given_splits():
    for kind in KINDS:
        labelled(kind, f"with_{kind}")
    assert sizes(read_flags("--data data/with_pts data/with_landmarks data/with_xml.xml")) == (9, 0, 0)
    given = "--data data/with_pts --val-data data/with_landmarks --test-data data/with_xml.xml"
    assert sizes(read_flags(given)) == (3, 3, 3)


@pytest.mark.parametrize("suffix", [".pts", ".txt"])
def test_named_parts_pair_by_a_leading_id(suffix):
    for number in (21, 22):
        image(f"shots/{number}_colour.png")
        text = pts_text(FACES[0]) if suffix == ".pts" else format_points(flip_y(FACES[0], SIZE[1]))
        write(f"data/points/{number}_manual{suffix}", text)
    assert sizes(read_flags("--images data/shots --annotations data/points")) == (2, 0, 0)


@pytest.mark.parametrize("annotations", ["data/annotations", "data/annotations/faces.json"])
def test_named_parts_take_an_annotation_file(annotations):
    (coco(Path("data")) / "images").rename("elsewhere")
    assert sizes(read_flags(f"--images elsewhere --annotations {annotations}")) == (3, 0, 0)


@pytest.mark.parametrize("kind", ["landmarks", "pts"])
def test_two_sets_of_labels_are_refused_with_a_command_for_each(kind):
    labelled(kind, "faces")
    labelled("xml", "faces", "ab")
    with pytest.raises(UserError) as error:
        read("data")
    commands = [line for line in str(error.value).splitlines() if line.startswith("    --")]
    assert [sizes(read_flags(command))[0] for command in commands] == [2, 3]


def test_300w_as_it_is_downloaded():
    for folder in ("300W/01_Indoor", "300W/02_Outdoor"):
        labelled("pts", folder)
    assert sizes(read("data/300W")) == (6, 0, 0)
    for folder in ("afw", "ibug", "helen/trainset", "helen/testset", "lfpw/trainset", "lfpw/testset"):
        labelled("pts", f"all/{folder}")
    data = read("data/all")
    assert sizes(data) == (12, 0, 6)
    assert (data.findings.readings["afw, ibug"], data.findings.readings["lfpw/testset"]) == (
        "training data",
        "test data",
    )


@pytest.mark.parametrize("seed", range(3))
def test_dlibs_copy_of_300w_holds_out_mirrored_twins_together(seed):
    listed = {"train": {}, "test": {}}
    for folder in ("afw", "ibug", "helen/trainset", "helen/testset", "lfpw/trainset"):
        labelled("pts", folder, "abcd")
        for stem in "abcd":
            image(f"{folder}/{stem}_mirror.png")
            split = "test" if folder in ("ibug", "helen/testset") else "train"
            listed[split] |= {f"{folder}/{stem}{end}.png": FACES[:1] for end in ("", "_mirror")}
    write("data/labels_ibug_300W.xml", dlib_text(listed["train"] | listed["test"]))
    for split, images in listed.items():
        write(f"data/labels_ibug_300W_{split}.xml", dlib_text(images))
    data = read("data", val_fraction=0.25, seed=seed)
    assert sizes(data) == (18, 6, 16)
    assert len({name.replace("_mirror", "") for name in data.val.ids}) == 3


@pytest.mark.parametrize("kind", ["landmarks", "pts"])
def test_a_persons_folder_is_held_out_whole(kind):
    for person in "abcdefghij":
        labelled(kind, f"train/{person}_name")
    data = read("data", val_fraction=0.2)
    assert (len(data.val), len({name.rpartition("/")[0] for name in data.val.ids})) == (6, 2)


def test_pts_and_mat_files_are_read_together():
    labelled("pts", "afw")
    savemat(image("aflw/d.png").with_suffix(".mat"), {"pt3d_68": np.vstack([FACES[0].T + 1, np.zeros(68)])})
    assert sizes(read("data")) == (4, 0, 0)


def test_a_second_label_of_an_image_is_counted():
    labelled("landmarks", "faces")
    labelled("pts", "faces", "a")
    data = read("data")
    assert sizes(data) == (3, 0, 0)
    assert "a.pts" in data.findings.warnings[0]


def test_named_parts_read_folders_that_repeat_file_names():
    for person in ("ann", "bob"):
        labelled("landmarks", person)
    assert sizes(read_flags("--images data --annotations data")) == (6, 0, 0)


def test_a_mat_file_without_68_points_is_named():
    savemat(image("a.png").with_suffix(".mat"), {"pt2d": np.ones((2, 21))})
    with pytest.raises(UserError, match=r"a\.mat: has no pt3d_68"):
        read("data")


@pytest.mark.parametrize("flags", ["--data data", "--data {}", "--images data/WFLW_images --annotations {}"])
def test_wflw_is_refused_for_its_98_points(flags):
    image("WFLW_images/0--Parade/a.jpg")
    folder = "data/WFLW_annotations/list_98pt_rect_attr_train_test"
    listed = write(f"{folder}/list_98pt_rect_attr_train.txt", "50.5 " * 196 + "1 " * 10 + "0--Parade/a.jpg\n")
    with pytest.raises(UserError, match="98 points"):
        read_flags(flags.format(listed))
