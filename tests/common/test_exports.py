"""The peculiarities of each labelling tool's export, named parts, and the messages about data."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from accelvision_common.data.annotations.alignment import ImageGeometry, align
from accelvision_common.data.annotations.discovery import find_annotations
from accelvision_common.data.annotations.raster import rasterize
from accelvision_common.data.findings import Findings
from accelvision_common.data.layouts import unknown_layout
from accelvision_common.errors import UserError
from accelvision_common.media.images import BadSample
from tests import exports
from tests.exports import write

ROOT, TRIANGLE = Path("data"), ".1 .1 .5 .1 .5 .5"


def images(*names):
    for name in names:
        write(ROOT / name, exports.photo(0))


def splits(path=ROOT, **options):
    return {one.image.name: one.split for one in find_annotations(path, **options).images}


def coco(*names, annotations=(), **fields):
    listed = [{"id": index, "file_name": name, **fields} for index, name in enumerate(names)]
    return {"images": listed, "annotations": list(annotations), "categories": [{"id": 1, "name": "a"}]}


@pytest.mark.parametrize(
    ("write_export", "image_folder", "annotations"),
    [
        (exports.stock_coco, "train2017", "annotations/instances_train2017.json"),
        (exports.yolo, "images/train", "labels/train"),
        (exports.labelme, "train", "train"),
        (exports.voc, "train", "train"),
    ],
)
def test_named_parts_take_the_named_images(write_export, image_folder, annotations):
    write_export(ROOT)
    for row in range(3):
        write(f"elsewhere/{row}.png", exports.photo(row))
    found = find_annotations(ROOT / annotations, images=Path("elsewhere"))
    assert [one.image.source for one in found.images] == [Path(f"elsewhere/{row}.png") for row in range(3)]
    assert [shape.label for shape in found.images[2].read().shapes] == list(exports.NAMES)
    assert len(find_annotations(ROOT / annotations, images=ROOT / image_folder).images) == 3


def test_each_command_for_two_formats_reads_its_format():
    images("a.png")
    write(ROOT / "a.json", {"shapes": []})
    write(ROOT / "all.json", coco("a.png"))
    with pytest.raises(UserError) as error:
        find_annotations(ROOT)
    commands = [line.split() for line in str(error.value).splitlines() if "--images" in line]
    assert [find_annotations(Path(path), images=Path(folder)).format for _, folder, _, path in commands] == [
        "COCO",
        "LabelMe",
    ]


@pytest.mark.parametrize("name", ["eval", "holdout", "TestSet"])
def test_held_out_names_and_other_siblings(name):
    images("a.png", "b.png", "c.png")
    write(ROOT / "train.json", coco("a.png"))
    write(ROOT / f"{name}.json", coco("b.png"))
    find_annotations(ROOT).report(findings := Findings())
    assert "test data" in findings.readings[f"{name}.json"]
    assert ["c.png" in warning for warning in findings.warnings] == [True]
    write(ROOT / "extra.json", coco("c.png"))
    with pytest.raises(UserError, match=r"(?s)extra\.json.*--val-data"):
        find_annotations(ROOT)


def test_a_damaged_file_beside_a_split_is_not_skipped():
    images("a.png")
    write(ROOT / "train.json", coco("a.png"))
    write(ROOT / "val.json", '{"images": [')
    with pytest.raises(UserError, match=r"val\.json: not valid JSON"):
        find_annotations(ROOT)


def test_cvat_coco_subsets_have_their_own_folders():
    images("images/default/0.png", "images/Test/0.png")
    for subset in ("default", "Test"):
        write(ROOT / f"annotations/instances_{subset}.json", coco("0.png"))
    assert splits() == {"images/default/0.png": "train", "images/Test/0.png": "test"}


@pytest.mark.parametrize(("attributes", "is_crowd"), [({}, True), ({"attributes": {"occluded": False}}, False)])
def test_a_mask_is_a_crowd_unless_cvat_wrote_it(attributes, is_crowd):
    images("a.png")
    mask = {"image_id": 0, "iscrowd": 1, "segmentation": exports.as_runs(exports.polygons(0)[0][1]), **attributes}
    write(ROOT / "a.json", coco("a.png", annotations=[mask]))
    assert find_annotations(ROOT).images[0].read().shapes[0].flag("iscrowd") == is_crowd


def test_label_studio_labels_a_rotated_image_upright():
    ROOT.mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (160, 120)).save(ROOT / "a.jpg", exif=exif)
    shapes = [{"segmentation": [[16, 12, 80, 12, 80, 36, 16, 36]]}, {"bbox": [12, 16, 48, 32]}]
    document = coco("a.jpg", annotations=[{"image_id": 0, **shape} for shape in shapes], width=160, height=120)
    write(ROOT / "result.json", document | {"info": {"contributor": "Label Studio"}})
    annotation, upright = align(find_annotations(ROOT).images[0].read(), ImageGeometry((160, 120), 6))
    assert upright
    np.testing.assert_allclose(
        [one.parts[0] for one in annotation.shapes], [[(12, 16), (60, 16), (60, 48), (12, 48)]] * 2
    )


def task(key, **fields):
    fields = {"id": key, "size": 2, "mode": "interpolation"} | fields
    return f"<task>{''.join(f'<{name}>{value}</{name}>' for name, value in fields.items())}</task>"


def track(frames, attributes=""):
    shapes = "".join(f'<polygon frame="{frame}" points="1,1;9,1;9,9"/>' for frame in frames)
    return f'<track id="0" label="a" {attributes}>{shapes}</track>'


def cvat(meta, body, folder=""):
    write(ROOT / folder / "annotations.xml", f"<annotations><meta>{meta}</meta>{body}</annotations>")


def frames(numbers, folder="images"):
    images(*(f"{folder}/frame_{number:06d}.PNG" for number in numbers))


def test_a_cvat_project_numbers_the_tasks_of_each_subset_in_turn():
    tasks = [
        task(1, subset="Test"),
        task(2, subset="default", start_frame=10, frame_filter="step=5"),
        task(3, subset="default"),
    ]
    numbers = {1: (0, 1), 2: (10, 15), 3: (20, 21)}
    cvat(
        f"<project><tasks>{''.join(tasks)}</tasks></project>",
        "".join(track(numbers[key], f'task_id="{key}"') for key in numbers),
    )
    frames(numbers[1], "images/Test")
    frames(numbers[2] + numbers[3], "images/default")
    found = find_annotations(ROOT).images
    assert [(one.split, one.frame) for one in found] == [
        ("test", 0),
        ("test", 1),
        *(("train", n) for n in (10, 15, 20, 21)),
    ]
    assert [one.video for one in found[::2]] == [one.video for one in found[1::2]]
    assert len({one.video for one in found}) == 3


def test_cvat_tasks_state_their_subset_and_their_video():
    cvat(task(1, subset="Train"), track([0]), "one")
    cvat(task(2, subset="Test"), '<image id="1" name="frame_000001"/>', "two")
    frames([0], "one/images")
    frames([1], "two/images")
    assert [(one.split, one.frame, bool(one.video)) for one in find_annotations(ROOT).images] == [
        ("train", 0, True),
        ("test", 1, True),
    ]
    cvat(task(1, subset="batch two"), track([0]), "one")
    with pytest.raises(UserError, match="batch two"):
        find_annotations(ROOT)


@pytest.mark.parametrize(
    ("fields", "labelled", "present"),
    [
        ({"mode": "annotation"}, (0, 1), ()),
        ({"mode": "annotation"}, (1,), (1, 2)),
        ({}, (0, 1), (1, 2)),
        ({"start_frame": 2}, (2, 3), (1, 2, 3, 4)),
        ({"frame_filter": "step=2", "size": 3}, (0, 2), (0, 1, 2)),
    ],
)
def test_cvat_tracks_refuse_images_that_are_numbered_otherwise(fields, labelled, present):
    cvat(task(1, **fields), track(labelled))
    frames(present)
    images("images/yard.png")
    with pytest.raises(UserError, match="CVAT for images"):
        find_annotations(ROOT)


def test_the_points_of_a_cvat_skeleton_may_be_tracks():
    point = '<track label="head"><points frame="0" points="4,5"/><points frame="1" points="6,7"/></track>'
    cvat(task(1), f'<track id="0" label="a"><skeleton frame="0"/><skeleton frame="1"/>{point}</track>')
    frames([0, 1])
    assert [one.read().shapes[0].keypoints.tolist() for one in find_annotations(ROOT).images] == [
        [[4, 5, 2]],
        [[6, 7, 2]],
    ]


@pytest.mark.parametrize(
    ("declared", "encoding"), [("ISO-8859-1", "latin-1"), ("UTF-8", "utf-16"), ("UTF-8", "utf-8-sig")]
)
def test_xml_is_read_in_its_own_encoding(declared, encoding):
    images("a.png")
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox>"
    text = f'<?xml version="1.0" encoding="{declared}"?><annotation><object><name>blé</name>{box}</object></annotation>'
    (ROOT / "a.xml").write_text(text, encoding)
    assert find_annotations(ROOT).images[0].read().shapes[0].label == "blé"


def test_voc_lists_name_images_in_sub_folders():
    ids = {"default": "monday/a", "Validation": "friday/a", "Test": "b.1"}
    for name, key in ids.items():
        images(f"JPEGImages/{key}.png")
        write(ROOT / f"Annotations/{key}.xml", "<annotation/>")
        write(ROOT / f"ImageSets/Main/{name}.txt", f"{key}\n")
    write(ROOT / "ImageSets/Main/cat_train.txt", "b.1 -1\n")
    assert splits() == {
        f"JPEGImages/{key}.png": split for key, split in zip(ids.values(), ("train", "val", "test"), strict=True)
    }


def test_a_quadrilateral_is_a_polygon():
    images("a.png")
    write(ROOT / "a.json", {"shapes": [{"shape_type": "quadrilateral", "points": [[1, 1], [9, 1], [9, 5], [1, 6]]}]})
    assert find_annotations(ROOT).images[0].read().shapes[0].kind == "polygon"


def yolo(*files):
    for index, text in enumerate(files):
        images(f"images/{index}.png")
        write(ROOT / f"labels/{index}.txt", text)
    return find_annotations(ROOT).images


@pytest.mark.parametrize(("coordinates", "corners"), [(".5 .5 .2 .2", 4), (TRIANGLE, 3), (f"{TRIANGLE} .1 .5", 4)])
@pytest.mark.parametrize(
    ("ending", "score", "track_id"), [("", None, None), ("0.9", 0.9, None), ("7", None, "7"), ("0.9 7", 0.9, "7")]
)
def test_yolo_lines_may_end_in_a_confidence_and_a_track_id(coordinates, corners, ending, score, track_id):
    (shape,) = yolo(f"0 {coordinates} {ending}")[0].read().shapes
    assert (len(shape.parts[0]), shape.attributes.get("score"), shape.track_id) == (corners, score, track_id)


def test_other_files_settle_an_unclear_yolo_line_or_it_is_refused():
    unclear, plain = f"0 {TRIANGLE} 0.9 1", f"0 {TRIANGLE}"
    with pytest.raises(BadSample, match="track id"):
        yolo(unclear)[0].read()
    for other, corners in ((f"{plain} 0.8 2", 3), (plain, 4)):
        assert len(yolo(unclear, other)[0].read().shapes[0].parts[0]) == corners
    with pytest.raises(BadSample, match="not pairs"):
        yolo(f"{plain} 0.9", plain)[0].read()


def test_yolo_draws_small_objects_over_large_ones():
    (image,) = yolo("0 .2 .2 .4 .2 .4 .4 .2 .4\n1 0 0 .9 0 .9 .9 0 .9")
    shapes = align(image.read(), ImageGeometry((10, 10)))[0].shapes
    assert np.bincount(rasterize(zip(shapes, (1, 2), strict=True), (10, 10), 0, "").ravel()).tolist() == [19, 4, 77]


def test_label_studio_gives_the_ids_of_yolo_classes():
    write(ROOT / "classes.txt", "cat\ndog")
    write(ROOT / "notes.json", {"categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]})
    assert [one.read().shapes[0].label for one in yolo(f"1 {TRIANGLE}", f"2 {TRIANGLE}")] == ["cat", "dog"]


def test_a_yolo_path_outside_the_folder_is_followed():
    for name in ("own", "other"):
        exports.yolo(ROOT / name)
    write(ROOT / "own/data.yaml", "train: images/train\nval: ../other/images/val\nnames: [a, b]")
    (image,) = exports.in_split(find_annotations(ROOT / "own/data.yaml"), "val")
    assert Path(image.read().location) == ROOT / "other/labels/val/0.txt"


def test_an_image_never_gets_the_yolo_labels_of_another_folder():
    images("a/images/0.png", "b/images/0.png", "b/images/1.png", "a/images/2.png")
    for name in "012":
        write(ROOT / f"b/labels/{name}.txt", f"0 {TRIANGLE}")
    assert list(splits()) == ["b/images/0.png", "b/images/1.png"]
    write(ROOT / "data.yaml", "train: [a/images, b/images]\nnames: [a]")
    assert [len(one.read().shapes) for one in find_annotations(ROOT).images] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", [{"data": {"image": "a.png"}, "annotations": []}], "Label Studio"),
        ("ann/a.png.json", {"size": {}, "objects": []}, "Supervisely"),
        ("a.json", {"a.png123": {"filename": "a.png", "regions": []}}, "VIA"),
        ("a.json", '{"images": [', "not valid JSON"),
        ("export.tar.gz", "", "Unpack export.tar.gz"),
    ],
)
def test_an_unknown_format_is_named_beside_the_known_ones(name, content, cause):
    images("images/a.png", "images/b.png")
    write(ROOT / name, content)
    assert find_annotations(ROOT) is None
    message = str(unknown_layout(ROOT, "segmentation data", {"folders": "images/ with masks/"}))
    assert [part for part in (cause, "images/ (2 .png)", "folders: images/ with masks/") if part not in message] == []


def test_errors_are_grouped_by_cause_and_no_warning_is_dropped():
    errors = [f"my scans/{name} copy.png: has no mask, such as {name}.png" for name in "abcdefghijkl"]
    errors += [f"list.txt, line {n}: scan {chr(97 + n)}.png: is {n}x{n}" for n in range(3)] + [
        "z.png: cannot be decoded"
    ]
    warnings = [f"warning {number}." for number in range(30)]
    lines = str(Findings(errors=errors, warnings=warnings).unusable("Nothing is left.")).splitlines()
    assert [line.split()[0] for line in lines[1:4]] == ["12", "3", "z.png:"]
    assert [line.strip() for line in lines[4:]] == warnings


@pytest.mark.parametrize("export", ["COCO", "CVAT", "dlib", "YOLO"])
def test_a_class_that_only_the_test_split_declares_is_left_out(export):
    for split, names in {"test": ("bird", "cat"), "train": ("cat", "dog")}.items():
        images(f"{split}/a.png")
        if export == "COCO":
            categories = [{"id": key, "name": name} for key, name in enumerate(names)]
            write(ROOT / split / "a.json", coco("a.png") | {"categories": categories})
        elif export == "CVAT":
            labels = "".join(f"<label><name>{name}</name></label>" for name in names)
            cvat(task(1, labels=labels, mode="annotation"), '<image name="a.png"/>', split)
        elif export == "dlib":
            boxes = "".join(f"<box><label>{name}</label></box>" for name in names)
            write(ROOT / split / "a.xml", f'<dataset><images><image file="a.png">{boxes}</image></images></dataset>')
        else:
            write(ROOT / split / "classes.txt", "\n".join(names))
            write(ROOT / split / "a.txt", f"0 {TRIANGLE}")
    assert find_annotations(ROOT).class_names == ("cat", "dog")
    assert find_annotations(ROOT / "test").class_names == ("bird", "cat")


@pytest.mark.parametrize(("suffix", "label"), [("txt", f"0 {TRIANGLE}"), ("json", {"shapes": []})])
def test_the_command_for_an_unnamed_sibling_names_folders_that_are_apart(suffix, label):
    for name in ("extra", "train", "val"):
        images(f"images/{name}/a.png")
        write(ROOT / f"labels/{name}/a.{suffix}", label)
    with pytest.raises(UserError, match="extra") as error:
        find_annotations(ROOT)
    folders, labels = str(error.value).partition("--images")[2].split("--annotations")
    found = [find_annotations(Path(b), images=Path(a)) for a, b in zip(folders.split(), labels.split(), strict=True)]
    assert [one.images[0].image.source.parent.name for one in found] == ["extra", "train", "val"]


@pytest.mark.parametrize("file", ["labels.json", "annotations/labels.json"])
@pytest.mark.parametrize("prefix", ["", "images/", "/old/images/"])
def test_exports_side_by_side_take_only_their_own_images(file, prefix):
    images("a/images/0.png", "b/images/0.png", "b/images/1.png", "b/images/2.png")
    write(ROOT / "a" / file, coco(f"{prefix}0.png", f"{prefix}1.png", "/old/b/images/2.png"))
    write(ROOT / "b" / file, coco(f"{prefix}0.png"))
    found = [one.image.name if isinstance(one.image.source, Path) else "-" for one in find_annotations(ROOT).images]
    assert found == ["a/images/0.png", "-", "b/images/2.png", "b/images/0.png"]


@pytest.mark.parametrize(("written", "expected"), [("1.png", []), ("../b/1.png", ["1.png"])])
def test_a_file_beside_images_takes_no_image_of_another_folder_by_name_alone(written, expected):
    images("a/0.png", "b/1.png")
    write(ROOT / "a/0.json", {"shapes": []})
    write(ROOT / "a/1.json", {"shapes": [], "imagePath": written})
    assert [Path(name).name for name in splits()] == ["0.png", *expected]
