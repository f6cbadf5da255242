"""Finding listed files, and pairing pictures with their labels."""

from pathlib import Path

import pytest

from accelvision_common.data.images import BadSample
from accelvision_common.data.pairing import pair_by_name
from accelvision_common.data.paths import PathResolver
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
        pytest.param("images/a.png", "images/a.png masks/a.png", "images/a.png -", id="the picture as its mask"),
        pytest.param("y/a.png y/b.png", "/old/x/a.png /old/y/b.png", "- y/b.png", id="a folder known by its own name"),
        pytest.param("a.png", "b.png \0 " + "x" * 300, "- - -", id="nothing like it"),
    ],
)
def test_a_namesake_is_never_taken(present, listed, expected):
    assert resolved(present, listed) == expected


def test_a_lists_split_decides_between_folders():
    assert resolved("train/1.png train/2.png val/1.png", "1.png 2.png", split="val") == "val/1.png -"


def test_a_missing_picture_says_why_when_it_is_read():
    (image,) = PathResolver(Path()).images(["D:\\scans\\a.png"])
    with pytest.raises(BadSample, match=r"scans\\a\.png: there is no such file"):
        image.read()


def test_labels_are_paired_in_twin_folders_before_splits():
    pictures = [Path(name) for name in ("a/images/1.jpg", "b/images/1.jpg", "c/2.jpg", "c/2.png", "train/x/3.JPG")]
    labels = [Path(name) for name in ("a/gt/1.txt", "b/gt/gt_1.txt", "c/2.jpg.txt", "c/2.txt", "train/y/3.txt")]
    pairing = pair_by_name(Path(), pictures, [*labels, Path("val/3.txt")], affix="^gt_")
    assert [pairing.label_of(picture) for picture in pictures] == labels
    assert pairing.orphans == [Path("val/3.txt")]


def test_a_label_that_two_pictures_could_own_is_neithers():
    pairing = pair_by_name(Path(), [Path("1.jpg"), Path("1.png")], [Path("1.txt")])
    with pytest.raises(BadSample, match="no label file"):
        pairing.label_of(Path("1.jpg"))
