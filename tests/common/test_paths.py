"""Finding listed files, and pairing images with their labels."""

from pathlib import Path

import pytest

from accelvision_common.data.pairing import pair_by_name, pair_files
from accelvision_common.data.paths import PathResolver
from accelvision_common.errors import UserError
from accelvision_common.media.images import BadSample
from tests.exports import write


def resolved(present, listed, **options):
    for name in present.split():
        write(Path("root", name), "")
    found = PathResolver(Path("root")).resolve(listed.split(), **options)
    return " ".join(file.relative_to("root").as_posix() if isinstance(file, Path) else "-" for file in found)


@pytest.mark.parametrize(
    ("present", "listed", "expected"),
    [
        ("a.png x/a.png", r"a.png x\a.png", "a.png x/a.png"),
        ("train/a.png val/a.png", r"D:\scans\train\a.png /home/me/val/a.png", "train/a.png val/a.png"),
        ("x/1/a.png y/1/a.png", "/old/y/1/a.png", "y/1/a.png"),
        ("images/a.png images/b.png", "/upload/1/a.png /upload/2/b.png", "images/a.png images/b.png"),
        ("deep/down/a.png", "a.png", "deep/down/a.png"),
        ("x/caf\u00e9.png", "X\\CAFE\u0301.PNG", "x/caf\u00e9.png"),
        ("a.png b.png", "former/a.png former/b.png", "a.png b.png"),
    ],
)
def test_a_path_is_found_as_written_or_by_its_tail(present, listed, expected):
    assert resolved(present, listed) == expected


@pytest.mark.parametrize(
    ("present", "listed", "expected"),
    [
        pytest.param("x/a.png y/a.png", "/old/a.png", "-", id="one of several"),
        pytest.param("val/a.png", "train/a.png", "-", id="another split"),
        pytest.param("val/images/a.png", "/old/train/images/a.png", "-", id="another split, further up"),
        pytest.param("x/b.png y/a.png", "x/a.png", "-", id="its folder is here"),
        pytest.param("a.png", "cam1/a.png cam2/a.png", "- -", id="two paths, one file"),
        pytest.param("images/a.png", "images/a.png masks/a.png", "images/a.png -", id="the image as its mask"),
        pytest.param("y/a.png y/b.png", "/old/x/a.png /old/y/b.png", "- y/b.png", id="a folder known by its own name"),
        pytest.param("a.png", "b.png \0 " + "x" * 300, "- - -", id="nothing like it"),
    ],
)
def test_a_namesake_is_never_taken(present, listed, expected):
    assert resolved(present, listed) == expected


def test_a_lists_split_decides_between_folders():
    assert resolved("train/1.png train/2.png val/1.png", "1.png 2.png", split="val") == "val/1.png -"


def test_a_missing_image_says_why_when_it_is_read():
    (image,) = PathResolver(Path()).images(["D:\\scans\\a.png"])
    with pytest.raises(BadSample, match=r"scans\\a\.png: there is no such file"):
        image.read()


def test_labels_are_paired_in_twin_folders_before_splits():
    images = [Path(name) for name in ("a/images/1.jpg", "b/images/1.jpg", "c/2.jpg", "c/2.png", "train/x/3.JPG")]
    labels = [Path(name) for name in ("a/gt/1.txt", "b/gt/gt_1.txt", "c/2.jpg.txt", "c/2.txt", "train/y/3.txt")]
    pairing = pair_by_name(Path(), images, [*labels, Path("val/3.txt")], affix="^gt_")
    assert [pairing.label_of(image) for image in images] == labels
    assert pairing.orphans == [Path("val/3.txt")]


def test_a_label_that_two_images_could_own_is_neithers():
    pairing = pair_by_name(Path(), [Path("1.jpg"), Path("1.png")], [Path("1.txt")])
    with pytest.raises(BadSample, match="no label file"):
        pairing.label_of(Path("1.jpg"))


@pytest.mark.parametrize(
    ("present", "url"),
    [
        ("images/0a1b2c3d-a.png", "/data/upload/3/0a1b2c3d-a.png"),
        ("images/a.png", "/data/upload/3/0a1b2c3d-a.png"),
        ("x/caf\u00e9.png", "/data/local-files/?d=home%5Cx%5Ccaf%C3%A9.png"),
        ("x/a+b.png", "https://example.invalid/x/a%2Bb.png?signature=1/2.png#top"),
        ("x/a%20b.png", "https://example.invalid/x/a%20b.png?v=2"),
        ("x/a.png", "s3://bucket/x/a.png"),
        ("x/a.png", "file:///C:/scans/x/a.png"),
        ("x/a#1.png", "/old/x/a#1.png"),
    ],
)
def test_a_url_names_a_local_file(present, url):
    assert resolved(present, url) == present


def test_urls_that_differ_do_not_share_a_file():
    assert resolved("a.png", "/data/upload/3/0a1b2c3d-a.png /data/upload/3/ffff0000-a.png") == "- -"


def paired(images, labels):
    images, labels = ([Path(root, name) for name in names.split()] for root, names in (("in", images), ("gt", labels)))
    pairing = pair_files(Path("in"), images, Path("gt"), labels)
    return " ".join(own[0].name if own else "-" for own in pairing.candidates.values())


@pytest.mark.parametrize(
    ("images", "labels", "expected"),
    [
        ("a.png b.png", "b.gif c.gif", "- b.gif"),
        ("x/a.png y/b.png", "a.txt b.txt", "a.txt b.txt"),
        (
            "21_training.tif 22_training.tif 2_training.tif",
            "21_manual1.gif 2_manual1.gif",
            "21_manual1.gif - 2_manual1.gif",
        ),
        ("a_1.png a_1_left.png b_2.png", "a_1_left_m.gif b_2_m.gif", "- a_1_left_m.gif b_2_m.gif"),
    ],
)
def test_named_folders_pair_by_stem_or_by_a_leading_id(images, labels, expected):
    assert paired(images, labels) == expected


@pytest.mark.parametrize(
    ("images", "labels"), [("1_a.png 2_a.png", "1_first.gif 1_second.gif"), ("scan_1.png", "scan_2.gif")]
)
def test_named_folders_that_are_not_one_to_one_are_refused(images, labels):
    with pytest.raises(UserError, match="leading id"):
        paired(images, labels)


def test_a_folder_with_labels_of_its_own_takes_none_from_another():
    images, labels = [Path("a/images/1.jpg"), Path("a/images/2.jpg")], [Path("a/gt/1.txt"), Path("b/gt/2.txt")]
    assert pair_by_name(Path(), images, labels).orphans == labels[1:]
