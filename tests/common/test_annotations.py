"""The labelling tools' formats, read into shapes."""

import json
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pycocotools import mask as rle

from accelvision_common.data.annotations.alignment import ImageGeometry, align
from accelvision_common.data.annotations.discovery import find_annotations
from accelvision_common.data.annotations.formats.yolo import Legend, read_yolo
from accelvision_common.data.annotations.raster import rasterize
from accelvision_common.data.annotations.records import Annotation, Shape
from accelvision_common.errors import UserError
from accelvision_common.media.images import BadSample
from tests import exports
from tests.exports import EXPORTS, HEIGHT, NAMES, SPLITS, WIDTH, write

ROOT, FRAME = Path("data"), ImageGeometry((WIDTH, HEIGHT))
FUZZ = settings(
    max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def drawn(image):
    annotation, _ = align(image.read(), FRAME)
    values = [(shape, NAMES.index(shape.label) + 1 if shape.label in NAMES else 9) for shape in annotation.shapes]
    return rasterize(values, annotation.size, 0, annotation.location)


def only_shape(path=ROOT, **options):
    (shape,) = find_annotations(Path(path), **options).images[0].read().shapes
    return shape


def coco_with(**annotation):
    write(ROOT / "0.png", exports.photo(0))
    document = exports.coco_document([0]) | {"annotations": [{"image_id": 0, "category_id": 3, **annotation}]}
    return write(ROOT / "labels.json", document)


def cvat_with(body, labels=""):
    write(ROOT / "images/frame_000007.PNG", exports.photo(0))
    file = write(
        ROOT / "annotations.xml",
        f"<annotations><meta><task><labels>{labels}</labels></task></meta>{body}</annotations>",
    )
    return find_annotations(file)


@pytest.mark.parametrize("export", EXPORTS)
def test_every_format_gives_the_same_labels(export):
    EXPORTS[export](ROOT)
    found = find_annotations(ROOT)
    assert (found.format, found.warnings, found.unlabelled) == (export.split()[0], [], [])
    assert {one.split for one in found.images} == SPLITS.keys()
    for split, seeds in SPLITS.items():
        for image, seed in zip(exports.in_split(found, split), seeds, strict=True):
            np.testing.assert_array_equal(image.image.rgb(), exports.photo(seed))
            np.testing.assert_array_equal(drawn(image), exports.label_map(seed))
            for shape, (_, outline) in zip(align(image.read(), FRAME)[0].shapes, exports.polygons(seed), strict=True):
                assert (shapely.Polygon(*shape.outlines()) ^ shapely.Polygon(outline)).area < 0.01
    assert found.class_names in (NAMES, ())


def test_polygons_are_filled_as_pycocotools_fills_them():
    for outline in np.random.default_rng(0).uniform(0, 70, (20, 7, 2)):
        expected = rle.decode(rle.frPyObjects([outline.ravel().tolist()], HEIGHT, WIDTH))[..., 0]
        filled = rasterize([(Shape("", "polygon", (outline,)), 1)], (WIDTH, HEIGHT), 0, "")
        np.testing.assert_array_equal(filled, expected)


def test_no_reader_imports_torch():
    code = "import sys, accelvision_common.data.annotations.discovery as a; a.known_formats()"
    code += "; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_stock_coco_folder_gives_the_file_that_is_wanted():
    exports.stock_coco(ROOT)
    document = exports.coco_document(SPLITS["val"])
    document["categories"][0] |= {"keypoints": ["head", "tail"], "skeleton": [[1, 2]]}
    document["annotations"] = [{"image_id": 3.0, "category_id": 3, "keypoints": [5, 6, 2, 0, 0, 0], "track_id": 8}]
    write(ROOT / "annotations/person_keypoints_val2017.json", document)
    for path in (ROOT, ROOT / "annotations"):
        assert len(find_annotations(path).images) == 4
        found = find_annotations(path, "keypoints")
        assert [(one.split, one.image.name) for one in found.images] == [("val", "val2017/0.png")]
    shape = only_shape(ROOT / "annotations/person_keypoints_val2017.json")
    assert shape.keypoints.tolist() == [[5, 6, 2], [0, 0, 0]]


def test_a_coco_file_of_all_images_does_not_undo_the_splits_beside_it():
    for seed in range(3):
        write(ROOT / f"images/{seed}.png", exports.photo(seed))
    document = exports.coco_document(range(3))
    write(ROOT / "all.json", document)
    write(ROOT / "train.json", document | {"images": document["images"][:2]})
    write(ROOT / "val.json", document | {"images": document["images"][2:]})
    assert [one.split for one in find_annotations(ROOT).images] == ["train", "train", "val"]
    fixed = shutil.copy(ROOT / "val.json", ROOT / "val_fixed.json")
    with pytest.raises(UserError, match=r"(?s)val_fixed\.json.*--val-data"):
        find_annotations(ROOT)
    fixed.rename(ROOT / "validation.json")
    with pytest.raises(UserError, match=r"(?s)images/2\.png.*--annotations data/val\.json.*data/validation\.json"):
        find_annotations(ROOT)


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        ({"category_id": 4, "bbox": [1, 1, 2, 2]}, "category_id, 4, is not in"),
        ({"segmentation": [[1, 1, 5, 1, 5]]}, "not pairs"),
        ({"segmentation": [[1, 1, 5, 1, 5, None]]}, "finite"),
        ({"segmentation": {"size": [WIDTH, HEIGHT], "counts": [WIDTH * HEIGHT]}}, "not those of its image"),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": [5, 5]}}, "add up to 10"),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": "55"}}, "not the run lengths"),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": "5o"}}, "not the run lengths"),
        ({}, "no segmentation"),
    ],
)
def test_a_damaged_coco_annotation_is_named(annotation, cause):
    with pytest.raises(BadSample, match=rf"labels\.json, image 0\.png, annotation 1: .*{cause}"):
        drawn(find_annotations(coco_with(**annotation)).images[0])


def test_turned_boxes_turn_clockwise_in_every_format():
    expected = [(22, 4), (22, 16), (18, 16), (18, 4)]  # 12 by 4 about (20, 10), a quarter turn
    shapes = [only_shape(coco_with(bbox=[14, 8, 12, 4], attributes={"rotation": 90}))]
    box = '<box label="a" xtl="14" ytl="8" xbr="26" ybr="12" rotation="90"/>'
    cvat_with(f'<image name="frame_000007">{box}</image>')
    shapes.append(only_shape(ROOT / "annotations.xml"))
    turned = f"<robndbox><cx>20</cx><cy>10</cy><w>12</w><h>4</h><angle>{np.pi / 2}</angle></robndbox>"
    shapes.append(only_shape(write(ROOT / "0.xml", f"<annotation><object><name/>{turned}</object></annotation>")))
    for shape in shapes:
        np.testing.assert_allclose(shape.parts[0], expected)


def test_cvat_tracks_and_skeletons():
    points = '<points label="tail" points="7,8" occluded="1"/><points label="head" points="1,2" outside="1"/>'
    track = (
        f'<track id="4" label="cat"><skeleton frame="7">{points}</skeleton><skeleton frame="8" outside="1"/></track>'
    )
    parts = "".join(f"<label><name>{name}</name><parent>cat</parent></label>" for name in ("head", "tail"))
    found = cvat_with(track, f"<label><name>cat</name><color>#0a0b0c</color></label>{parts}")
    (image,) = found.images
    assert (image.frame, image.image.name) == (7, "images/frame_000007.PNG")
    assert found.class_names == ("cat",)
    assert only_shape().keypoints.tolist() == [[0, 0, 0], [7, 8, 1]]


def test_xml_entities_are_refused():
    write(ROOT / "a.xml", '<!DOCTYPE a [<!ENTITY x "y">]><annotations>&x;</annotations>')
    with pytest.raises(UserError, match="entities"):
        find_annotations(ROOT / "a.xml")


@pytest.mark.parametrize(
    ("shape", "area"),
    [
        ({"shape_type": "rectangle", "points": [[30, 20], [10, 10]]}, 200),
        ({"shape_type": "circle", "points": [[30, 24], [42, 40]]}, np.pi * 400),
        ({"shape_type": "linestrip", "points": [[10, 20], [49, 20]]}, 400),
        ({"points": [[-20, -20], [10, -20], [10, 10], [-20, 10]]}, 100),
    ],
)
def test_labelme_shapes_with_an_embedded_image(shape, area):
    embedded = {"imagePath": "gone.png", "imageData": exports.png_text(exports.photo(0))}
    write(ROOT / "a.json", {"shapes": [{"label": "weed", **shape}], **embedded})
    (image,) = find_annotations(ROOT).images
    np.testing.assert_array_equal(image.image.rgb(), exports.photo(0))
    assert drawn(image).sum() == pytest.approx(area, rel=0.01)


def test_images_and_labels_without_their_partner_are_counted():
    exports.labelme(ROOT)
    (ROOT / "train/0.json").unlink()
    (ROOT / "train/1.png").unlink()
    found = find_annotations(ROOT)
    assert (len(found.images), found.unlabelled) == (2, [ROOT / "train/0.png"])
    assert "1.json is skipped" in found.warnings[0]

    exports.yolo(Path("yolo"))
    Path("yolo/labels/train/0.txt").unlink()
    Path("yolo/images/train/1.png").unlink()
    found = find_annotations(Path("yolo"))
    assert [len(one.read().shapes) for one in found.images] == [0, 2, 2]
    assert ["0.png, have no label" in found.warnings[0], "1.txt is skipped" in found.warnings[1]] == [True] * 2


def test_yolo_without_data_yaml_and_with_lists():
    exports.yolo(ROOT)
    write(ROOT / "train.txt", "data/images/train/2.png\n./images/train/0.png\n")
    write(ROOT / "data.yaml", "path: .\rtrain: train.txt\rval: train.txt\rtest:\rnames:\r  0: weed\r  1: no\r")
    found = find_annotations(ROOT)
    assert [one.image.name for one in found.images] == ["images/train/2.png", "images/train/0.png"]
    assert "also another split's" in found.warnings[0]
    (ROOT / "data.yaml").unlink()
    write(ROOT / "classes.txt", "weed\nno\n")
    np.testing.assert_array_equal(drawn(exports.in_split(find_annotations(ROOT), "val")[0]), exports.label_map(3))


def test_yolo_poses_and_predictions():
    (shape,) = read_yolo(write("a.txt", "0 .5 .5 .5 .25  .25 .5 0 0  .9 12"), Legend({}, (2, 2))).shapes
    assert (shape.attributes, shape.track_id) == ({"score": 0.9}, "12")
    (shape,) = align(Annotation("", (shape,), normalized=True), FRAME)[0].shapes
    assert shape.keypoints.tolist() == [[16, 24, 2], [0, 0, 0]]
    assert shape.parts[0].tolist() == [[16, 18], [48, 18], [48, 30], [16, 30]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 .5 .5 .1 .1", "its class, 1,"),
        ("0 20 20 8 8", "normalised"),
        ("0 .5 .5 .1", "a box needs 5"),
        ("0 .1 .1 .5 .1 .5 .5 .1\n0 .1 .1 .5 .1 .5 .5", "not pairs"),
        ("0 .5 .5 .1 .1 -0.7", "confidence or track id"),
        ("0 .5 .5 .2 .4 .5 .32 .9 .45 .5 .9 .55 .5 .9 .5 .68 .9 .5 .6 .8", "kpt_shape"),
        ("0 .5 .5 .1 .1 .2 .2 2 .3 .3 2", "kpt_shape"),
        ("0 0,5 0,5 0,1 0,1", "0,5"),
    ],
)
def test_a_damaged_yolo_line_is_named(line, cause):
    with pytest.raises(BadSample, match=f"a.txt, line 2: .*{cause}"):
        read_yolo(write("a.txt", f"\n{line}"), Legend({0: "weed"}))


@pytest.mark.parametrize(
    ("stated", "corner", "upright"),
    [((48, 64), (9, 9), True), ((64, 48), (9, 9), False), (None, (9, 60), True), (None, (60, 9), False)],
)
def test_labels_that_fit_only_the_image_as_stored_are_read_so(stated, corner, upright):
    annotation = Annotation("a", (Shape("", "line", (np.array([(0, 0), corner]),)),), stated)
    aligned, is_upright = align(annotation, ImageGeometry((64, 48), orientation=6))
    assert (aligned.size, is_upright) == ((48, 64) if upright else (64, 48), upright)


@pytest.mark.parametrize(("stated", "cause"), [((128, 96), "resized"), ((48, 64), "rotated")])
def test_labels_of_an_image_of_another_size_are_refused(stated, cause):
    with pytest.raises(BadSample, match=f"{stated[0]}x{stated[1]}, and its image is 64x48.*{cause}"):
        align(Annotation("a", (), stated), FRAME)


def use_all(root):
    with suppress(UserError):
        found = find_annotations(root)
        for image in found.images if found else ():
            with suppress(BadSample):
                assert drawn(image).shape == (HEIGHT, WIDTH)
                for shape in image.read().shapes:
                    assert all(np.isfinite(outline).all() for outline in shape.outlines())


TOKENS = [
    *'"<>[]{},;:-.\n\0',
    "null",
    "NaN",
    "1e999",
    "-1",
    "0",
    "99999",
    "9" * 30,
    "true",
    '""',
    "[]",
    "{}",
    "\\u0000",
]
FUZZED = {
    "COCO polygons": "annotations/instances_val2017.json",
    "COCO runs": "annotations/instances_val2017.json",
    "COCO by Roboflow": "val/_annotations.coco.json",
    "YOLO": "data.yaml",
    "YOLO by Roboflow": "val/labels/0.txt",
    "LabelMe polygons": "val/0.json",
    "LabelMe masks": "val/0.json",
    "CVAT polygons": "annotations.xml",
    "CVAT masks": "annotations.xml",
    "VOC polygons": "val/0.xml",
}


@st.composite
def damaged(draw, content):
    """Any bytes at all, or a sound file with pieces replaced, which gets further into a parser."""
    if draw(st.integers(0, 9)) == 9:
        return draw(st.binary())
    for _ in range(draw(st.integers(1, 2))):
        start = draw(st.randoms(use_true_random=True)).randrange(len(content) + 1)
        piece = draw(st.sampled_from(TOKENS).map(str.encode) | st.binary(max_size=3))
        content = content[:start] + piece + content[start + draw(st.integers(0, 4)) :]
    return content


@st.composite
def retyped(draw, value):
    """Valid JSON in which one value is another."""
    if isinstance(value, dict | list) and value and draw(st.integers(0, 5)) < 5:
        key, value = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value)))), value.copy()
        value[key] = draw(retyped(value[key]))
        return value
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
    return draw(st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=6))


@pytest.mark.parametrize("export", FUZZED)
def test_any_bytes_give_a_result_or_a_user_error(export):
    EXPORTS[export](ROOT)
    file = ROOT / FUZZED[export]
    contents = damaged(file.read_bytes())
    if file.suffix == ".json":
        contents |= retyped(json.loads(file.read_text())).map(json.dumps).map(str.encode)

    @FUZZ
    @given(contents)
    def read(content):
        file.write_bytes(content)
        use_all(ROOT)

    read()
