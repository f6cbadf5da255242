"""One data set in every format that east reads, and the misreads that labels invite."""

import io
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from PIL import ExifTags, Image
from scipy.io import savemat

from accelvision_common.errors import UserError
from accelvision_common.media.images import BadSample
from east.data import annotations
from east.data.formats.lines import parse_lines
from east.geometry.quads import is_convex
from tests import exports
from tests.common.test_annotations import FUZZ, damaged, retyped
from tests.east.support import box, iou
from tests.east.test_data import ICDAR, OTHER, WORD, data, encoded, paddle, read, write
from tests.exports import EXPORTS, HEIGHT, SPLITS, WIDTH, polygons, write_photos

ROOT = Path("data")
_ARC = np.linspace(-1, 1, 7)
_TOP = np.stack([50 + 40 * _ARC, 10 + 20 * _ARC**2], axis=1).round()
ARCH = np.concatenate([_TOP, _TOP[::-1] + np.array([0, 14])]).astype(int)  # 14 points, as in CTW1500


def joined(values, separator=","):
    return separator.join(map(str, np.ravel(values)))


def beside(name, content):
    """A format with a file to each image. `content` gives that from the image's outlines."""

    def export(root):
        for split, row, seed, _ in write_photos(root / "{split}/images/{row}.png"):
            write({f"{split}/gt/{name.format(row)}": content([outline for _, outline in polygons(seed)])}, root)

    return export


def lines(separator=","):
    return lambda outlines: "".join(f"{joined(outline, separator)}{separator}12\n" for outline in outlines)


def total_text(outlines, word="a, b]"):
    region = "x: [[{}]], y: [[\n {}]], ornt: [u'c'], transcriptions: [u'{}']\r\n"
    return "".join(region.format(joined(one[:, 0], " "), joined(one[:, 1], "  "), word) for one in outlines)


def total_text_mat(outlines, word="word"):
    rows = np.empty((len(outlines), 6), object)
    for index, one in enumerate(outlines):
        for column, cell in enumerate(("x:", one[:, 0], "y:", one[:, 1], word, "c")):
            rows[index, column] = cell
    savemat(buffer := io.BytesIO(), {"polygt": rows})
    return buffer.getvalue()


def ctw_xml(outlines, word="word"):
    boxes = "".join(f'<box><label>{word}</label><segs>{joined(one)}</segs><pts x="1" y="2"/></box>' for one in outlines)
    return f'<Annotations><image file="0.png">{boxes}</image></Annotations>'


def paddle_lists(root):
    listed = dict.fromkeys(SPLITS, "")
    for split, row, seed, _ in write_photos(root / "{split}/{row}.png"):
        boxes = [{"transcription": "word", "points": outline.tolist()} for _, outline in polygons(seed)]
        listed[split] += f"D:\\scans\\data\\{split}\\{row}.png\t{json.dumps(boxes)}\n"
    write({f"{split}.txt": text for split, text in listed.items()} | {"Label.txt": "".join(listed.values())}, root)


def doctr(root):
    labels = {split: {} for split in SPLITS}
    for split, row, seed, _ in write_photos(root / "{split}_set/images/{row}.png"):
        outlines = [outline.tolist() for _, outline in polygons(seed)]
        by_class = {"words": outlines} if row else outlines
        labels[split][f"{row}.png"] = {"img_dimensions": [HEIGHT, WIDTH], "img_hash": "0", "polygons": by_class}
    write({f"{split}_set/labels.json": json.dumps(entries) for split, entries in labels.items()}, root)


FORMATS = EXPORTS | {
    "lines": beside("{}.png.txt", lines()),
    "lines named .csv": beside("{}.csv", lines()),
    "lines with tabs": beside("gt_{}.txt", lines("\t")),
    "Total-Text": beside("poly_gt_{}.txt", total_text),
    "Total-Text's .mat": beside("poly_gt_{}.mat", total_text_mat),
    "CTW1500's .xml": beside("{}.xml", ctw_xml),
    "PaddleOCR from Windows": paddle_lists,
    "docTR": doctr,
}


def encloses(quad, points):
    return shapely.Polygon(quad).buffer(1e-6).covers(shapely.MultiPoint(points))


@pytest.mark.parametrize("name", FORMATS)
def test_one_data_set_in_every_format_gives_the_same_labels(name):
    FORMATS[name](ROOT)
    splits = read(ROOT)
    assert splits.keys() == SPLITS.keys()
    for split, seeds in SPLITS.items():
        for page, seed in zip(splits[split], seeds, strict=True):
            assert np.array_equal(page.rgb(), exports.photo(seed))
            assert not page.ignored.any()
            for found, quad, (_, outline) in zip(page.polygons, page.quads, polygons(seed), strict=True):
                assert iou(found, outline) == pytest.approx(1, abs=1e-4)
                assert encloses(quad, found)
                assert iou(quad, shapely.Polygon(outline).minimum_rotated_rectangle) == pytest.approx(1, abs=1e-4)


def only_page(files, **settings):
    ((page,),) = read(write(files), **settings).values()
    return page


def test_boxes_of_yolo_voc_and_coco_and_turned_ones():
    turned = box(50, 30, 40, 10, 30)
    voc = "<annotation><object><name>t</name><difficult>1</difficult><bndbox>{}</bndbox></object></annotation>"
    coco = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [{"image_id": 1, "bbox": [10, 10, 40, 20]}]}
    cases = [
        ("a.txt", f"0 0.3 {1 / 3} 0.4 {1 / 3}\n", WORD, False),
        ("a.txt", f"0 {joined(turned / (100, 60), ' ')}\n", turned, False),
        ("a.xml", voc.format("<xmin>10</xmin><ymin>10</ymin><xmax>50</xmax><ymax>30</ymax>"), WORD, True),
        ("all.json", json.dumps(coco), WORD, False),
    ]
    for number, (name, text, expected, ignored) in enumerate(cases):
        ((page,),) = read(write({"a.png": None, name: text}, str(number))).values()
        np.testing.assert_allclose(page.quads, [expected], atol=1e-6)
        assert page.ignored.tolist() == [ignored]


@pytest.mark.parametrize(
    ("name", "content", "ignored"),
    [
        ("1001.txt", joined([*ARCH.min(0), *ARCH.max(0), *(ARCH - ARCH.min(0)).ravel()]), False),
        ("0001001.txt", f"{joined(ARCH)},####word 9", False),
        ("0001001.txt", f"{joined(ARCH)},#######", True),
        ("1001.txt", joined(ARCH), False),
        ("1001.txt", f'1\n{joined(ARCH)},"word, 9"', False),
        ("1001.xml", ctw_xml([ARCH], "文字").encode("gbk"), False),
        ("poly_gt_1001.txt", total_text([ARCH], "#").replace("'#']", "'#'"), True),
        ("1001.xml", ctw_xml([ARCH], "###"), True),
        ("poly_gt_1001.txt", total_text([ARCH], "#"), True),
        ("gt_1001.mat", total_text_mat([ARCH], "#"), True),
    ],
    ids=["offsets", "test set", "its don't-care", "bare", "counted", "GBK", "unclosed", "xml", "Total-Text", "mat"],
)
def test_the_editions_of_the_curved_data_sets(name, content, ignored):
    page = only_page({"1001.jpg": None, name: content})
    assert np.array_equal(page.polygons, [ARCH])
    assert page.ignored.tolist() == [ignored]


def test_polygons_on_mixed_lines_are_kept_whole():
    bent, triangle = np.array([(10, 42), (50, 40), (90, 42), (90, 56), (50, 54), (10, 56)]), WORD[:3]
    text = f"{joined(ARCH)},curved\n{joined(WORD)},flat\n{joined(bent)},2024\n"
    page = only_page({"a.png": None, "a.txt": f"{text}{joined(triangle)},US\n7,7,###\n"})
    for found, quad, expected in zip(page.polygons, page.quads, (ARCH, WORD, bent, triangle), strict=False):
        assert np.array_equal(found, expected)
        assert encloses(quad, expected)
    assert page.ignored.tolist() == [False, False, False, False, True]


@pytest.mark.parametrize("text", ["1,299", "1,000,000", "12,50,EUR", "2,4,6,8 JALAN", "12 34 56 78", "1,3,5,7,STREET"])
def test_a_transcription_of_numbers_is_not_taken_for_points(text):
    quad = box(300, 200, 80, 20, 10).round()
    (found,) = parse_lines(f"{joined(quad)},{text}", "a.txt")
    assert np.array_equal(found.points, quad)


def test_a_polygon_whose_first_four_points_are_convex_is_still_whole():
    hook = np.array([(40, 90), (60, 50), (110, 40), (106, 66), (76, 72), (62, 100)])
    assert is_convex(hook[None, :4]).all()
    (found,) = parse_lines(f"{joined(hook)},word", "a.txt")
    assert np.array_equal(found.points, hook)


def labelme(**keys):
    return json.dumps({"shapes": [{"label": "文字", "points": one.tolist()} for one in (WORD, OTHER)], **keys})


@pytest.mark.parametrize(
    "files",
    [
        {"gt_a.txt": ICDAR},
        {"a.json": labelme()},
        {"a.json": labelme(imageWidth=100, imageHeight=60)},
        {"Label.txt": paddle("a.jpg")},
    ],
    ids=["ICDAR", "LabelMe", "LabelMe's size", "PaddleOCR"],
)
def test_labels_that_fit_only_the_image_as_stored_are_read_with_it_as_stored(files):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    page = only_page({"a.jpg": encoded(file_format="JPEG", exif=exif), **files})
    assert page.size == page.rgb().size == (100, 60)


def test_an_image_that_was_resized_after_labelling_is_named():
    with pytest.raises(BadSample, match="describes an image of 200x120, and its image is 100x60"):
        only_page({"a.png": None, "a.json": labelme(imageWidth=200, imageHeight=120)})

    labels = {"a.png": {"img_dimensions": [120, 200], "polygons": [WORD.tolist()]}}
    with pytest.raises(BadSample, match="describes an image of 200x120"):
        read(write({"images/a.png": None, "labels.json": json.dumps(labels)}, "doctr"))

    warning, _ = data(write({"a.png": None, "a.txt": ICDAR + '120,80,180,100,"far"\n'}, "icdar")).findings.warnings
    assert warning.startswith("1 boxes lie outside their image")


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis", "cp1251"])
@pytest.mark.parametrize("name", ["a.txt", "Label.txt", "a.json"])
def test_a_transcription_in_a_legacy_encoding_costs_nothing(name, encoding):
    shapes = [{"label": "Текст", "points": WORD.tolist()}, {"label": "###", "points": OTHER.tolist()}]
    texts = {
        "a.txt": ICDAR.replace("word", "Текст"),
        "Label.txt": paddle("a.png", transcription="###").replace("a, b", "Текст"),
        "a.json": json.dumps({"shapes": shapes}, ensure_ascii=False),
    }
    page = only_page({"a.png": None, name: texts[name].encode(encoding)})
    assert np.array_equal(page.quads, [WORD, OTHER])
    assert page.ignored.tolist() == [False, True]
    assert not data("data", val_fraction=0).findings.warnings


def test_a_coco_crowd_is_dont_care_and_a_quadrilateral_is_a_polygon():
    crowd = {"image_id": 1, "iscrowd": 1, "segmentation": {"counts": [600, 600, 4800], "size": [60, 100]}}
    word = {"image_id": 1, "bbox": [30, 10, 40, 20]}
    coco = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [word, crowd]}
    assert only_page({"a.png": None, "all.json": json.dumps(coco)}).ignored.tolist() == [False, True]
    shapes = [{"label": "a", "shape_type": "quadrilateral", "points": WORD.tolist()}]
    ((page,),) = read(write({"a.png": None, "a.json": json.dumps({"shapes": shapes})}, "other")).values()
    assert np.array_equal(page.quads, [WORD])


def test_a_listed_image_is_never_replaced_by_a_namesake():
    files = {
        "train/a.png": None,
        "val/b.png": None,
        "train.txt": paddle("D:\\train\\a.png") + paddle("D:\\train\\b.png"),
    }
    (error,) = data(write(files)).findings.errors
    assert "train.txt, line 2" in error


def test_other_files_beside_the_annotations_change_nothing():
    coco = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": []}
    files = {"images/a.png": None, "masks/a.png": None, "gt/a.txt": ICDAR, "gt/a.csv": "", "all.json": json.dumps(coco)}
    assert np.array_equal(only_page(files).quads, [WORD, OTHER])


FUZZED = {
    "lines": "val/gt/0.png.txt",
    "Total-Text": "val/gt/poly_gt_0.txt",
    "Total-Text's .mat": "val/gt/poly_gt_0.mat",
    "CTW1500's .xml": "val/gt/0.xml",
    "PaddleOCR from Windows": "val.txt",
    "docTR": "val_set/labels.json",
    "LabelMe polygons": "val/0.json",
    "COCO polygons": "annotations/instances_val2017.json",
    "TD500": "val/gt/0.gt",
}


@pytest.mark.parametrize("name", FUZZED)
def test_any_bytes_give_sound_quads_or_a_user_error(name):
    FORMATS.get(name, beside("{}.gt", lambda _: "0 0 10 10 40 20 0.1\n1 1 5 5 9 9 0\n"))(ROOT)
    file = ROOT / FUZZED[name]
    contents = damaged(file.read_bytes())
    if file.suffix == ".json":
        contents |= retyped(json.loads(file.read_text())).map(json.dumps).map(str.encode)

    @FUZZ
    @given(contents)
    def check(content):
        file.write_bytes(content)
        with suppress(UserError):
            for page in read(ROOT).get("val", ()):
                assert np.isfinite(page.quads).all()
                assert is_convex(page.quads[~page.ignored]).all()

    check()


@pytest.mark.parametrize("points", [[(0, 0, 1), (9, 0, 1), (9, 5, 1), (0, 5, 1)], [(0, 0), (9, 0), (9,)], [(3, 4)]])
def test_points_that_are_not_an_outline_are_refused(points):
    with pytest.raises(BadSample, match="box 7"):
        annotations.outline(points, False, "box 7")
