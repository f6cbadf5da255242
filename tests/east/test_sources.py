"""Which files are read, as which split: public downloads, the data flags, and what is held out together."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import east
from accelvision_common.data.loading import read_data
from accelvision_common.errors import UserError
from east import migrations
from east.data.dataset import TextDataset
from tests.east.support import cli
from tests.east.test_data import ICDAR, WORD, data, paddle, read, write
from tests.east.test_formats import ARCH, ctw_xml, joined, labelme, total_text, total_text_mat


def write_distinct(files):
    """As `write`, but no two images are alike."""
    write(files)
    for seed, name in enumerate(name for name, content in files.items() if content is None):
        noise = np.random.default_rng(seed).integers(256, size=(6, 10, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((100, 60)).save(Path("data", name))
    return "data"


def with_flags(**flags):
    return read_data(TextDataset, replace(east.PRESETS["quick"], **{"val_fraction": 0, **flags}))


def names(found):
    return {split: [name for name, _ in samples] for split, samples in found.split.samples.items()}


def sizes(found):
    return {split: len(samples) for split, samples in found.split.samples.items()}


def offered(files):
    """The settings of each command in the refusal of this data."""
    with pytest.raises(UserError) as refusal:
        data(write_distinct(files))
    commands = [shlex.split(line) for line in str(refusal.value).splitlines() if line.strip().startswith("--images")]
    return [
        {"images": tuple(words[1 : len(words) // 2]), "annotations": tuple(words[len(words) // 2 + 1 :])}
        for words in commands
    ]


def coco(*images):
    boxes = [{"image_id": number, "bbox": [10, 10, 40, 20]} for number in range(len(images))]
    return json.dumps({"images": [{"id": n, "file_name": name} for n, name in enumerate(images)], "annotations": boxes})


LAYOUTS = {
    "beside": lambda split: {f"{split}/a.png": None, f"{split}/a.txt": ICDAR},
    "twin folders": lambda split: {f"images/{split}/a.png": None, f"gt/{split}/a.txt": ICDAR},
    "LabelMe": lambda split: {f"{split}/a.png": None, f"{split}/1.json": labelme(imagePath="a.png")},
    "lists": lambda split: {f"images/of_{split}.png": None, f"{split}.txt": paddle(f"images/of_{split}.png")},
    "a list in each folder": lambda split: {f"{split}/a.png": None, f"{split}/Label.txt": paddle(f"{split}/a.png")},
    "COCO": lambda split: {f"images/of_{split}.png": None, f"{split}.json": coco(f"of_{split}.png")},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_split_names_follow_one_rule(layout):
    def splits(*names):
        files = {path: content for name in names for path, content in LAYOUTS[layout](name).items()}
        return {split: len(pages) for split, pages in read(write(files, f"set{len(list(Path().iterdir()))}")).items()}

    for name in ("eval", "holdout", "TestSet"):
        assert splits("train", name) == {"train": 1, "test": 1}
    assert splits("default", "Validation") == {"train": 1, "val": 1}
    assert splits("dev_board", "mouse1_open_field_test", "mouse2_open_field_test") == {"unsplit": 3}
    with pytest.raises(UserError, match=r"(?s)extra.*--val-data"):
        splits("train", "extra")


def test_one_list_takes_the_splits_of_its_images_folders():
    files = {"train/a.png": None, "test/b.png": None, "Label.txt": paddle("train/a.png") + paddle("test/b.png")}
    assert names(data(write_distinct(files))) == {"train": ["train/a.png"], "test": ["test/b.png"]}


def test_a_list_may_hold_urls():
    urls = ["https://example.com/scans/a%20b.png", "https://example.com/scans/c.png?token=1.x"]
    (pages,) = read(write({"a b.png": None, "c.png": None, "Label.txt": "".join(map(paddle, urls))})).values()
    assert [page.file.name for page in pages] == ["a b.png", "c.png"]


FUNSD = json.dumps({"form": [{"words": [{"box": [10, 10, 50, 30], "text": "a"}, {"box": [5, 40, 9, 50], "text": ""}]}]})
SROIE = {
    "0325updated.task1train(626p)/X1.jpg": None,
    "0325updated.task1train(626p)/X1.txt": ICDAR,
    "0325updated.task2train(626p)/X1.jpg": None,
    "0325updated.task2train(626p)/X1.txt": '{\n    "total": "9.00"\n}',
    "task1&2_test(361p)/X2.jpg": None,
    "text.task1_2-test(361p)/X2.txt": ICDAR,
}
DOWNLOADS = {
    "SROIE": SROIE,
    "SROIE with its entities": {
        **{f"{split}/img/X1.jpg": None for split in ("train", "test")},
        **{f"{split}/box/X1.txt": ICDAR for split in ("train", "test")},
        **{f"{split}/entities/X1.txt": '{"total": "9.00"}' for split in ("train", "test")},
    },
    "ICDAR 2013": {
        "Challenge2_Training_Task12_Images/100.jpg": None,
        "Challenge2_Training_Task1_GT/gt_100.txt": '10 10 50 30 "a"',
        "Challenge2_Test_Task12_Images/img_1.jpg": None,
        "Challenge2_Test_Task1_GT/gt_img_1.txt": '10, 10, 50, 30, "a"',
    },
    "ICDAR 2015": {
        "ch4_training_images/img_1.jpg": None,
        "ch4_training_localization_transcription_gt/gt_img_1.txt": ICDAR,
        "ch4_test_images/img_1.jpg": None,
        "Challenge4_Test_Task1_GT/gt_img_1.txt": ICDAR,
    },
    "MSRA-TD500": {
        **{f"MSRA-TD500/{split}/IMG_1.JPG": None for split in ("train", "test")},
        **{f"MSRA-TD500/{split}/IMG_1.gt": "0 0 10 10 40 20 0" for split in ("train", "test")},
    },
    "FUNSD": {
        **{f"dataset/{split}ing_data/images/1.png": None for split in ("train", "test")},
        **{f"dataset/{split}ing_data/annotations/1.json": FUNSD for split in ("train", "test")},
    },
    "Total-Text": {
        **{f"Images/{split}/img1.jpg": None for split in ("Train", "Test")},
        **{f"Groundtruth/Polygon/{split}/poly_gt_img1.mat": total_text_mat([WORD]) for split in ("Train", "Test")},
        **{f"Groundtruth/Rectangular/{split}/rect_gt_img1.mat": "" for split in ("Train", "Test")},
    },
}


@pytest.mark.parametrize("name", DOWNLOADS)
def test_public_downloads_are_read_as_they_arrive(name):
    found = data(write_distinct(DOWNLOADS[name]))
    assert sizes(found) == {"train": 1, "test": 1}
    assert np.array_equal(found.pages[0].texts, [WORD])
    assert sorted(found.findings.readings.values())[-2:] == ["test data", "training data"]
    assert not found.findings.errors


UNCLEAR = {
    "two sets of boxes": {
        **{f"{split}/img/X1.jpg": None for split in ("train", "test")},
        **{f"{split}/{name}/X1.txt": ICDAR for split in ("train", "test") for name in ("lines", "words")},
    },
    "Total-Text with its masks": {
        **{f"Images/{split}/img1.jpg": None for split in ("Train", "Test")},
        **{f"Text_Region_Mask/{split}/img1.png": None for split in ("Train", "Test")},
        **{f"Polygon/{split}/poly_gt_img1.txt": total_text([ARCH]) for split in ("Train", "Test")},
    },
    "CTW1500": {
        "train_images/0001.jpg": None,
        "ctw1500_train_labels/0001.xml": ctw_xml([ARCH]),
        "test_images/1001.jpg": None,
        "gt_ctw1500/0001001.txt": f"{joined(ARCH)},####word",
    },
}


@pytest.mark.parametrize("name", UNCLEAR)
def test_folders_that_pair_in_several_ways_get_a_command_for_each(name):
    first, other = offered(UNCLEAR[name])
    assert first != other
    assert sizes(with_flags(**first)) == {"train": 1, "test": 1}


def test_sroies_two_folders_of_test_images_get_commands_that_work():
    found = [with_flags(**flags) for flags in offered({**SROIE, "task3-test(347p)/X2.jpg": None})]
    assert [sizes(one) for one in found] == [{"train": 1, "test": 1}] * 2 + [{"train": 1}]
    assert not any(one.findings.errors for one in found)


def test_folders_that_name_no_clear_split_get_a_command_with_their_annotations():
    train, test = "0325updated.task1train(626p)", "receipts_test(361p)"
    files = {f"{train}/X1.jpg": None, f"{train}/X1.txt": ICDAR, f"{test}/X2.jpg": None}
    commands = offered({**files, "text.task1_2-test(361p)/X2.txt": ICDAR})
    assert [names(with_flags(**flags))["train"] for flags in commands] == [["X1.jpg"], ["X2.jpg"]]


def test_two_formats_are_joined_unless_they_describe_the_same_images():
    files = {"a.png": None, "a.txt": ICDAR, "b.png": None, "all.json": coco("b.png")}
    assert names(data(write_distinct(files), val_fraction=0)) == {"train": ["a.png", "b.png"]}
    commands = offered({**files, "all.json": coco("a.png", "b.png")})
    assert [with_flags(**flags).findings.counts["annotations"] for flags in commands] == ["COCO", "ICDAR or MTWI"]


def test_every_file_is_used_or_counted():
    files = {"images/a.png": None, "gt/a.txt": ICDAR, "gt/a.csv": "", "gt/b.txt": ICDAR, "unlabelled/c.png": None}
    warnings = data(write_distinct(files), val_fraction=0).findings.warnings
    assert [line.split(", are")[0] for line in warnings[:1]] == [f"2 files, such as {Path('data/gt/a.csv')}"]
    assert "c.png is skipped" in warnings[1]


def test_the_lists_of_a_voc_export_name_its_splits_and_count_as_used():
    box = "<bndbox><xmin>10</xmin><ymin>10</ymin><xmax>50</xmax><ymax>30</ymax></bndbox>"
    files = {}
    for split, name in {"Train": "monday/a", "Test": "friday/b"}.items():
        files |= {f"JPEGImages/{name}.jpg": None, f"ImageSets/Main/{split}.txt": name}
        files[f"Annotations/{name}.xml"] = f"<annotation><object><name>text</name>{box}</object></annotation>"
    found = data(write_distinct(files), val_fraction=0)
    assert (sizes(found), found.findings.warnings) == ({"train": 1, "test": 1}, [])


def test_another_tools_json_is_named():
    with pytest.raises(UserError, match="Supervisely"):
        read(write({"img/a.png": None, "ann/a.png.json": json.dumps({"objects": [], "size": {}})}))


def test_the_data_flags_mix_formats_and_name_parts(trained):
    files = {"one/a.png": None, "one/a.txt": ICDAR, "two/a.png": None, "two/Label.txt": paddle("two/a.png")}
    files |= {"three/a.png": None, "three/all.json": coco("a.png"), "four/a.png": None, "four/a.json": labelme()}
    write_distinct({**files, "scans/21_page.png": None, "boxes/21_words.txt": ICDAR})
    parts = {"images": ("data/scans", "data/two"), "annotations": ("data/boxes", "data/two/Label.txt")}
    others = {"val_data": "data/three", "test_data": "data/four"}
    for flags in ({"data": ("data/one", "data/two")}, parts):
        assert sizes(with_flags(**flags, **others)) == {"train": 2, "val": 1, "test": 1}
    assert east.evaluate(trained, ["data/one", "data/three"])["samples"] == 2
    cli("evaluate", "--model", trained, "--images", "data/scans", "--annotations", "data/boxes", "--output", "scores")
    assert "21_page.png" in Path("scores/samples.csv").read_text()


@pytest.mark.parametrize("seed", range(3))
def test_the_hold_out_has_text(seed):
    files = {f"{name}.png": None for name in "abcdefghij"} | {f"{name}.txt": "" for name in "cdefghij"}
    found = data(write_distinct({**files, "a.txt": ICDAR, "b.txt": ICDAR}), seed=seed)
    assert len({"a.png", "b.png"} & set(names(found)["val"])) == 1


@pytest.mark.parametrize("layout", ["ICDAR", "PaddleOCR", "table"])
def test_no_video_is_in_both_training_and_validation(layout):
    frames = [f"{video}.frames/{frame:06d}.png" for video in "abcd" for frame in range(4)]
    labels = (
        {f"{name}.txt": ICDAR for name in frames} if layout == "ICDAR" else {"Label.txt": "".join(map(paddle, frames))}
    )
    source = write_distinct(dict.fromkeys(frames) | labels)
    if layout == "table":
        cli("check", "--preset", "quick", "--data", source, "--output", source := "pages.parquet")
    assert len({name[0] for name in names(data(source, val_fraction=0.25))["val"]}) == 1
    assert sizes(data(source, val_fraction=0.25)) == {"train": 12, "val": 4}


def test_the_videos_that_an_export_states_are_kept_in_its_table():
    box = '<box frame="{}" outside="0" xtl="10" ytl="10" xbr="50" ybr="30"/>'
    track = f'<annotations><track id="0" label="text">{box.format(0)}{box.format(1)}</track></annotations>'
    write_distinct({"images/frame_000000.png": None, "images/frame_000001.png": None, "annotations.xml": track})
    cli("check", "--preset", "quick", "--data", "data", "--output", "pages.parquet")
    folder, table = (data(source, val_fraction=0).pages for source in ("data", "pages.parquet"))
    assert [(bool(page.video), page.video_frame) for page in folder] == [(True, 0), (True, 1)]
    assert [(page.video, page.video_frame) for page in table] == [(page.video, page.video_frame) for page in folder]


def test_a_released_run_keeps_its_split_beside_images_that_were_checked_without_a_box():
    listed = [f"{name}.png" for name in "abcdefgh"]
    files = dict.fromkeys([*listed, "blank.png"]) | {"Label.txt": "".join(map(paddle, listed))}
    dataset = TextDataset(replace(east.PRESETS["quick"], val_fraction=0.3))
    (before,) = read(write_distinct(files)).values()
    (now,) = read(write({"fileState.txt": "data/blank.png\t1\n"})).values()
    held = migrations.hold_out(dataset, now, 2)
    assert held.tolist() == [*migrations.hold_out(dataset, before, 2), False]
    assert migrations.dropped_with(now, held, 2).tolist() == [False] * 8 + [True]
