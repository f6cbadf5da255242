"""Data as labelling tools export it and benchmarks ship it, and what its classes are."""

import json
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from PIL import ExifTags, Image
from scipy.io import savemat

from accelvision_common.data.findings import Findings
from accelvision_common.data.loading import table_rows
from accelvision_common.data.parquet import write_parquet
from accelvision_common.errors import UserError
from refinenet.data.class_files import read_class_file
from refinenet.data.dataset import SegmentationDataset
from refinenet.data.formats.arrays import read_array
from refinenet.data.formats.lists import read_list
from refinenet.drawing import palette
from refinenet.presets import PRESETS
from refinenet.segmentation.labels import VOC_COLOURS, VOC_NAMES, VOID
from tests import exports
from tests.common.test_annotations import FUZZ, damaged
from tests.exports import SPLITS, label_map, photo, write, write_photos
from tests.refinenet.support import TINY, as_scored, read, run, whole

ROOT = Path("data")
NAMES = ("background", *exports.NAMES)
COLOURS = np.array([(0, 0, 0), (250, 50, 80), (40, 200, 120)], np.uint8)
LISTED = "\n".join(NAMES)
COLOURED = "".join(f"{name} {r} {g} {b}\n" for name, (r, g, b) in zip(NAMES, COLOURS, strict=True))


def indexed(labels, colours=VOC_COLOURS):
    image = Image.fromarray(labels)
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def pairs(pictures, masks, encode=lambda labels: labels, classes="classes.txt", text=LISTED, root=ROOT):
    """Each is a pattern of {split} and {row}."""
    for split, row, seed, _ in write_photos(root / pictures):
        mask, content = root / masks.format(split=split, row=row), encode(label_map(seed))
        if mask.suffix in (".npy", ".mat"):
            mask.parent.mkdir(parents=True, exist_ok=True)
            np.save(mask, content) if mask.suffix == ".npy" else savemat(mask, {"truth": content, "version": 2})
        else:
            write(mask, content)
        if classes:
            write(root / classes.format(split=split, row=row), text)


def with_ids(folder):
    for split, seeds in SPLITS.items():
        write(ROOT / folder / f"{split}.txt", "".join(f"{split}_{row}\n" for row in range(len(seeds))))


def cvat_masks():
    text = "# label:color_rgb:parts:actions\nbackground:0,0,0::\nweed:250,50,80::\nno:40,200,120::\n"
    pairs(
        "JPEGImages/{split}_{row}.png", "SegmentationClass/{split}_{row}.png", COLOURS.__getitem__, "labelmap.txt", text
    )
    with_ids("ImageSets/Segmentation")


def labelme_voc():
    pairs("JPEGImages/{split}_{row}.png", "SegmentationClassPNG/{split}_{row}.png", indexed, "class_names.txt")
    pairs("JPEGImages/{split}_{row}.png", "SegmentationClass/{split}_{row}.npy", np.ones_like, None)
    write(ROOT / "ImageSets/Segmentation/val.txt", "val_0")
    write(ROOT / "ImageSets/Segmentation/trainval.txt", "train_0\ntrain_1\ntrain_2\nval_0")


def listed(line, header=""):
    pairs("a/{split}/{row}.png", "gt/{split}/{row}.png")
    for split, seeds in SPLITS.items():
        lines = [line.format(split=split, row=row) for row in range(len(seeds))]
        write(ROOT / f"{split}.txt", "\n".join([header, *lines]))


def labelme_folders():
    """Its export numbers the classes of each image anew."""
    for split, row, seed, image in write_photos(ROOT / "{split}/{row}_json/img.png"):
        order = [0, 2, 1] if row == 1 or split == "val" else [0, 1, 2]
        write(image.with_name("label.png"), indexed(np.array(order, np.uint8)[label_map(seed)]))
        write(image.with_name("label_viz.png"), photo(seed))
        write(image.with_name("label_names.txt"), "\n".join(NAMES[index] for index in order))


LAYOUTS = {
    **{name: lambda export=export: export(ROOT) for name, export in exports.EXPORTS.items()},
    "CVAT's masks": cvat_masks,
    "LabelMe's VOC": labelme_voc,
    "LabelMe's folders": labelme_folders,
    "Roboflow's masks": lambda: pairs(
        "{split}/face_mask{row}_jpg.rf.9f.png",
        "{split}/face_mask{row}_jpg.rf.9f_mask.png",
        classes="{split}/_classes.csv",
        text="Pixel Value, Class\n0, background\n1, weed\n2, no",
    ),
    "mmsegmentation": lambda: pairs("img_dir/{split}/{row}.png", "ann_dir/{split}/{row}.png"),
    "mmsegmentation with ids": lambda: (
        pairs("images/{split}_{row}.png", "labels/{split}_{row}.png"),
        with_ids("splits"),
    ),
    "side by side": lambda: pairs("{split}/00{row}_image.png", "{split}/00{row}_mask.png"),
    "words in both": lambda: pairs("{split}/images/image_{row}.png", "{split}/masks/mask_{row}.png"),
    "a folder to each split and role": lambda: pairs("{split}/{row}.png", "{split}annot/{row}.png"),
    "within a folder": lambda: pairs("images/{split}/{row}.png", "masks/{split}/{row}.png", root=ROOT / "v1"),
    ".npy": lambda: pairs("images/{split}/{row}.png", "masks/{split}/{row}.npy", lambda x: x[..., None].astype("i8")),
    ".mat": lambda: pairs("images/{split}/{row}.png", "masks/{split}/{row}.mat", lambda x: x.astype(float)),
    "a list with masks first": lambda: listed("gt/{split}/{row}.png a/{split}/{row}.png"),
    "a list from pandas": lambda: listed("{row},gt/{split}/{row}.png,a/{split}/{row}.png", "id,mask,image"),
    "a list from Windows": lambda: listed(
        "D:\\set\\a\\{split}\\{row}.png,D:\\set\\gt\\{split}\\{row}.png", "image,mask"
    ),
}


def assert_right(data):
    assert data.findings.errors == []
    assert tuple(name.strip("_") for name in data.labels.names) == NAMES
    assert data.pixels == np.bincount(np.ravel([label_map(seed) for seed in SPLITS["train"]])).tolist()
    batch = whole(data.val)
    np.testing.assert_array_equal(batch["image"][0].permute(1, 2, 0), photo(3))
    np.testing.assert_array_equal(batch["labels"], [label_map(3)])


def scored(data, labels):
    """The classes of the first image, as `evaluate` reads them for a model with these labels."""
    return as_scored(data, labels)["labels"][0].numpy()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_labels(layout):
    LAYOUTS[layout]()
    data = read(ROOT)
    assert_right(data)
    # Also for a model that has the classes in another order.
    swapped = replace(data.labels, names=("background", "no", "weed"), label_names=(), colours=())
    np.testing.assert_array_equal(scored(ROOT, data.labels), label_map(3))
    np.testing.assert_array_equal(scored(ROOT, swapped), np.array([0, 2, 1])[label_map(3)])


def test_a_zipped_export_trains_and_is_scored(capsys):
    exports.roboflow_coco(ROOT)
    archive = shutil.make_archive("export", "zip", ROOT)
    run("train", *TINY, "--data", archive, "--output", "run")
    exports.yolo(Path("yolo"))
    run("evaluate", "--model", "run", "--data", "yolo/data.yaml", "--device", "cpu")
    assert "iou/weed" in capsys.readouterr().out


def test_one_annotation_file_is_trained_on_whatever_its_name():
    exports.stock_coco(ROOT)
    assert len(read(ROOT / "annotations/instances_val2017.json").train) == 1


def test_shapes_make_a_table_that_keeps_their_names():
    exports.cvat(ROOT)
    write_parquet(Path("data.parquet"), table_rows(SegmentationDataset, replace(PRESETS["demo"], data=str(ROOT))))
    assert_right(read("data.parquet"))


def test_cvats_default_subset_and_labelmes_export_without_lists_are_trained_on():
    cvat_masks()
    shutil.rmtree(ROOT / "ImageSets")
    assert len(read(ROOT, val_fraction=0).train) == 4
    ids = write(ROOT / "ImageSets/Segmentation/default.txt", "train_0\ntrain_1\nval_0\n")
    for source in (ids, ROOT):
        data = read(source, val_fraction=0, classes=ROOT / "labelmap.txt")
        assert (len(data.train), data.labels.names) == (3, NAMES)
    assert re.search(r"2 files, such as \S*train_2.png, are skipped", data.findings.warnings[0])


def test_only_vocs_own_images_get_its_names():
    pairs("VOC2012/JPEGImages/{split}_{row}.jpg", "VOC2012/SegmentationClass/{split}_{row}.png", classes=None)
    with_ids("VOC2012/ImageSets/Segmentation")
    assert read(ROOT).labels.names == ("class_0", "class_1", "class_2")
    pairs("JPEGImages/2007_00003{row}.jpg", "SegmentationClass/2007_00003{row}.png", classes=None, root=Path("voc"))
    assert read("voc").labels.names == VOC_NAMES


def test_cityscapes_has_its_19_classes():
    stem = "{split}/ulm/ulm_00000{row}_000019"
    for kind, values in (("labelTrainIds", [255, 0, 13]), ("labelIds", [3, 7, 26])):
        encode = np.array(values, np.uint8).take
        pairs(f"leftImg8bit/{stem}_leftImg8bit.png", f"gtFine/{stem}_gtFine_{kind}.png", encode, None)
        data, expected = read(ROOT), np.array([VOID, 0, 13])[label_map(3)]
        assert (data.labels.count, data.labels.names[13], palette(data.labels)[13].tolist()) == (19, "car", [0, 0, 142])
        np.testing.assert_array_equal(whole(data.val)["labels"][0], expected)
    for file in ROOT.rglob("*labelIds.png"):
        file.unlink()
    np.testing.assert_array_equal(scored(ROOT, data.labels), expected)


def test_cityscapes_is_scored_on_validation_and_lends_no_other_data_its_classes():
    def cityscapes(root, stem):
        masks = f"gtFine/{stem}_gtFine_labelIds.png"
        pairs(f"leftImg8bit/{stem}_leftImg8bit.png", masks, np.uint8([3, 7, 8]).take, None, root=root)

    cityscapes(ROOT, "{split}/ulm/ulm_00000{row}_000019")
    write(ROOT / "leftImg8bit/test/bonn/bonn_000000_000019_leftImg8bit.png", photo(4))
    write(ROOT / "gtFine/test/bonn/bonn_000000_000019_gtFine_labelIds.png", np.ones_like(label_map(4)))
    np.testing.assert_array_equal(scored(ROOT, read(ROOT).labels), np.array([VOID, 0, 1])[label_map(3)])
    cityscapes(Path("own"), "{split}/field_{row}")
    assert read("own").labels.names[7] == "class_7"


def test_ade20k_leaves_out_its_0():
    info = "Idx\tRatio\tTrain\tVal\tName\n1\t0.1\t9\t9\twall\n2\t0.1\t9\t9\tbuilding, edifice\n"
    pairs("images/{split}/ADE_{split}_{row}.jpg", "annotations/{split}/ADE_{split}_{row}.png", classes=None)
    assert read(ROOT).labels.count == 150
    write(ROOT / "objectInfo150.txt", info)
    for flags in ({}, {"num_classes": 150, "ignore_label": 0}):
        data = read(ROOT, **flags)
        assert data.labels.names[:2] == ("wall", "building")
        np.testing.assert_array_equal(whole(data.val)["labels"][0], label_map(3).astype(int) - 1)
    assert read(ROOT, ignore_label=0).labels.names == ("class_0", "class_1", "class_2")


def test_the_label_after_the_last_class_is_void_only_in_camvid():
    names = "Sky Building Pole Road Pavement Tree SignSymbol Fence Car Pedestrian Bicyclist".replace(" ", "\n")
    pairs("{split}/{row}.png", "{split}annot/{row}.png", np.uint8([0, 8, 11]).take, text=names)
    np.testing.assert_array_equal(whole(read(ROOT).val)["labels"][0], np.array([0, 8, VOID])[label_map(3)])
    write(ROOT / "classes.txt", names.replace("Sky", "Sea"))
    with pytest.raises(UserError, match="pass --ignore-label 11; if the classes count from 1, list a name for 0"):
        read(ROOT)


@pytest.mark.parametrize("suffix", [".tif", ".gif"])
def test_a_mask_of_several_pages_is_named(suffix):
    pairs("images/{split}/{row}.png", "masks/{split}/{row}" + suffix)
    first, second = (Image.fromarray(label_map(seed)) for seed in (0, 1))
    first.save(ROOT / f"masks/train/0{suffix}", save_all=True, append_images=[second])
    (error,) = read(ROOT).findings.errors
    assert f"0{suffix}: has several pages" in error


def test_a_table_of_labels_may_have_gaps():
    text = "Pixel Value, Class\n0, background\n100, weed\n255, no"
    pairs("{split}/{row}.png", "{split}/{row}_mask.png", np.uint8([0, 100, 255]).take, "_classes.csv", text)
    assert_right(read(ROOT))


def own_palettes(orders):
    orders = iter(orders)

    def encode(labels):
        order = np.array(next(orders))
        return indexed(np.argsort(order).astype(np.uint8)[labels], COLOURS[order])

    pairs("images/{split}/{row}.png", "masks/{split}/{row}.png", encode, text=COLOURED)


@pytest.mark.parametrize("orders", [[(0, 1, 2), (0, 2, 1)] * 2, [(1, 2, 0)] * 4], ids=["each its own", "all alike"])
def test_palettes_that_number_the_colours_otherwise_are_read_by_colour(orders):
    own_palettes(orders)
    data = read(ROOT)
    assert_right(data)
    assert "read by their colours" in data.findings.warnings[0]
    np.testing.assert_array_equal(scored(ROOT, data.labels), label_map(3))


def test_palettes_that_disagree_are_refused_without_the_classes_colours():
    own_palettes([(0, 1, 2), (0, 2, 1)] * 2)
    write(ROOT / "classes.txt", "\n".join(NAMES))
    with pytest.raises(UserError, match=r"palettes disagree: the index 1 is \(250, 50, 80\) in .*0\.png.*--palette"):
        read(ROOT)
    np.testing.assert_array_equal(
        whole(read(ROOT, palette="indices").val)["labels"][0], np.array([0, 2, 1])[label_map(3)]
    )


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("background\n#2 screw\n1 cent", ("background", "#2 screw", "1 cent")),
        ("1 cent\n2 cent\n5 cent", ("1 cent", "2 cent", "5 cent")),
        ("0 floor\n1 1 cent\n2 2 cent", ("floor", "1 cent", "2 cent")),
        ('wall\n2" pipe\n"3 way, valve"', ("wall", '2" pipe', "3 way, valve")),
        ("name\naddress\ndate", ("name", "address", "date")),
        ("name\nid\ndate", ("name", "id", "date")),
        ("name\n0 name\n1 id\n2 date", ("name", "id", "date")),
        ("label\na\nb\nc", ("a", "b", "c")),
        ("Category\na\nb\nc", ("a", "b", "c")),
        ("class_name\na\nb\nc", ("a", "b", "c")),
        ("sep=,\nSurvey 2024\nPixel Value, Class\n0.0, a\n1.0, b\n2.0, c", ("a", "b", "c")),
        ("Nr;Klasse\n0;a\n1;b\n2;c", ("a", "b", "c")),
        ("Klasse,Farbe\na,#010203\nb,#020304\nc,#030405", ("a", "b", "c")),
        ("Classes:\na\nb\nc", ("a", "b", "c")),
        ("Field survey\n------\na\nb\nc", ("a", "b", "c")),
        ("Field survey 2024\n\na\nb\nc", ("a", "b", "c")),
        ("Labels of the survey\na\nb\nc", ("a", "b", "c")),
        ("0 1 2 3 a\n1 2 3 4 b\n2 3 4 5 c", ("a", "b", "c")),
        ("bare soil\n\nb\nc", ("bare soil", "b", "c")),
        ("name,id\na,0\nb,1\nc,2", ("a", "b", "c")),
        ("sep=,\nname,id\na,0.0\nb,1.0\nc,2.0", ("a", "b", "c")),
        ("c 2\na 0\nb 1", ("a", "b", "c")),
        ("a: 0\n1 cent: 1\nc = 2", ("a", "1 cent", "c")),
        ("name,id,r,g,b\nb,1,4,5,6\na,0,1,2,3\nc,2,7,8,9", ("a", "b", "c")),
        ("id,name\n2,a\n0,b\n1,c", ("b", "c", "a")),
        ("background\nzone 1\nzone 2", ("background", "zone 1", "zone 2")),
        ("background\ngrade 1\ntype 2", ("background", "grade 1", "type 2")),
        ("background\ngrade 0\ntype 1", ("background", "grade 0", "type 1")),
        ("Boeing 737\nAirbus 320\nATR 72", ("Boeing 737", "Airbus 320", "ATR 72")),
        ("__ignore__\n_background_\na\nb", ("_background_", "a", "b")),
    ],
)
def test_class_names_are_kept_whole_and_a_header_is_none(text, names):
    pairs("images/{split}/{row}.png", "masks/{split}/{row}.png", text=text)
    assert read(ROOT).labels.names == names


@pytest.mark.parametrize(
    "listed",
    [
        ["background", "weed", "no"],
        {"id2label": {"2": "no", "0": "background", "1": "weed"}},
        {"no": 2, "background": 0, "weed": 1},
        {"background": "#000000", "weed": [250, 50, 80], "no": "#28C878"},
        {"classes": [{"name": NAMES[at], "id": at, "color": COLOURS[at].tolist()} for at in (1, 0, 2)]},
    ],
)
def test_classes_may_be_json(listed):
    encode = COLOURS.__getitem__ if "250" in str(listed) else lambda labels: labels
    pairs("images/{split}/{row}.png", "masks/{split}/{row}.png", encode, "classes.json", json.dumps(listed))
    assert_right(read(ROOT))


@pytest.mark.parametrize("text", ["3", "[1, 2]", '{"a": {}, "b": {}}', '{"1": "a", "2": "b"}', '{"a": 0, "b": 0}', "["])
def test_other_json_is_refused(text):
    with pytest.raises(UserError, match=r"classes\.json"):
        read_class_file(write("classes.json", text))


def test_a_title_that_could_be_a_class_is_pointed_out():
    pairs("images/{split}/{row}.png", "masks/{split}/{row}.png", text="Survey\na\nb\nc")
    assert "If 'Survey' is a title, every name is off by one" in read(ROOT).findings.warnings[0]


def test_each_split_may_list_the_classes_in_its_own_order():
    pairs("{split}/images/{row}.png", "{split}/masks/{row}.png", classes="{split}/classes.txt")
    write(ROOT / "val/classes.txt", "background\nno\nweed")
    write(ROOT / "val/masks/0.png", np.uint8([0, 2, 1])[label_map(3)])
    assert_right(read(ROOT))
    write(ROOT / "val/classes.txt", "background\ncar\nbus")
    warnings = read(ROOT, classes=ROOT / "train/classes.txt").findings.warnings
    assert "val/classes.txt names none of the classes" in warnings[0]


def test_yolos_folders_may_list_the_classes_in_their_own_order():
    exports.yolo(ROOT)
    write(ROOT / "data.yaml", "Train: images/train\nnames: [weed, no]")
    assert "data/images/val/0.png is skipped: in no split" in read(ROOT).findings.warnings[0]
    (ROOT / "data.yaml").unlink()
    write(ROOT / "labels/train/classes.txt", "weed\nno")
    write(ROOT / "labels/val/classes.txt", "no\nweed")
    lines = (ROOT / "labels/val/0.txt").read_text().splitlines()
    write(ROOT / "labels/val/0.txt", "\n".join(f"{1 - int(line[0])}{line[1:]}" for line in lines))
    assert_right(read(ROOT))


def labelme_file(shapes, size=(exports.WIDTH, exports.HEIGHT), name="a"):
    shapes = [{"label": label, "shape_type": kind, "points": points} for label, kind, points in shapes]
    write(ROOT / f"{name}.json", {"shapes": shapes, "imageWidth": size[0], "imageHeight": size[1]})


def test_labelmes_ignore_is_void_and_its_labels_are_sorted():
    write(ROOT / "a.png", photo(0))
    labelme_file([(label, "rectangle", [[x, 0], [x + 2, 9]]) for label, x in (("z", 0), ("__ignore__", 2), ("b", 4))])
    data = read(ROOT)
    assert data.labels.names == ("background", "b", "z")
    assert scored(ROOT, data.labels)[0, :8].tolist() == [2, 2, VOID, VOID, 1, 1, 0, 0]
    merged = read(ROOT, label_map=("2=1",))
    assert (merged.labels.names, scored(ROOT, merged.labels)[0, 0]) == (("background", "b"), 1)
    with pytest.raises(UserError, match=r"a\.json: has the class 'z', and the classes are background, b\."):
        scored(ROOT, replace(merged.labels, label_names=(), label_map=()))


def test_the_same_shapes_in_another_drawing_order_are_counted_again():
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    shapes, image = {"car": corners / 4, "road": corners / 2}, np.full((64, 64, 3), 99, np.uint8)
    write(ROOT / "a.png", image)
    labelme_file([(name, "polygon", (64 * outline).tolist()) for name, outline in shapes.items()], (64, 64))
    write("yolo/images/a.png", image)
    write("yolo/classes.txt", "\n".join(shapes))
    lines = (" ".join(map(str, (index, *outline.ravel()))) for index, outline in enumerate(shapes.values()))
    write("yolo/labels/a.txt", "\n".join(lines))
    assert "road 25.0%" in read(ROOT).findings.counts["classes"]  # LabelMe draws the road over the car
    assert "road 18.8%" in read("yolo").findings.counts["classes"]


def test_yolos_numbers_take_the_names_of_a_classes_file():
    exports.yolo(ROOT)
    (ROOT / "data.yaml").unlink()
    assert read(ROOT).labels.names == ("background", "0", "1")
    assert_right(read(ROOT, classes=write("names.txt", "weed\nno")))


@pytest.mark.parametrize("size", ['width="3" height="2"', 'width="2" height="1"'], ids=["now", "at first"])
def test_cvats_masks_run_along_the_rows_of_their_box(size):
    write(ROOT / "a.png", photo(0))
    mask = f'<mask label="weed" rle="1, 3, 2" left="1" top="1" {size}/>'
    write(ROOT / "annotations.xml", f'<annotations><image name="a.png">{mask}</image></annotations>')
    labels = as_scored(ROOT)["labels"][0]
    assert labels.nonzero().tolist() == [[1, 2], [1, 3], [2, 1]]


def test_the_256th_category_is_not_taken_for_void():
    exports.yolo(ROOT)
    write(ROOT / "data.yaml", f"train: images/train\nnames: {[f'c{index}' for index in range(300)]}")
    write(ROOT / "labels/train/0.txt", "254 0 0 1 0 1 1 0 1")
    assert read(ROOT, val_fraction=0).pixels[255] == exports.WIDTH * exports.HEIGHT


@pytest.mark.parametrize("is_upright", [True, False])
def test_shapes_stay_on_an_image_that_exif_turns(is_upright):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[:8, :20] = 255
    ROOT.mkdir()
    Image.fromarray(pixels).save(ROOT / "a.png", exif=exif)
    corners, size = ([[40, 0], [48, 20]], (48, 64)) if is_upright else ([[0, 0], [20, 8]], (64, 48))
    labelme_file([("white", "rectangle", corners)], size)
    batch = as_scored(ROOT)
    np.testing.assert_array_equal(batch["labels"][0], batch["image"][0][0] // 255)


def test_what_is_no_region_is_counted_and_boxes_alone_are_refused():
    exports.yolo(ROOT)
    write(ROOT / "labels/train/0.txt", "1 .5 .5 .501 .5 .501 .501\n0 .5 .5 .5 .5")
    warnings = "\n".join(read(ROOT).findings.warnings)
    assert "1 objects have only a bounding box" in warnings
    assert "1 shapes fill no pixel" in warnings
    for file in ROOT.rglob("*.txt"):
        write(file, "0 .5 .5 .5 .5")
    with pytest.raises(UserError, match="only bounding boxes"):
        read(ROOT)


def test_an_unknown_layout_gets_the_known_ones_and_the_flags_that_name_its_parts():
    list(write_photos(ROOT / "img_dir/{split}/{row}.png"))
    write(ROOT / "notes.md", "")
    with pytest.raises(UserError, match=r"(?s)Found: .*img_dir/train/ \(3 \.png\).*mmsegmentation.*--annotations"):
        read(ROOT)


@pytest.mark.parametrize("name", ["labelmap.txt", "_classes.csv", "list.txt", "mask.npy", "mask.mat"])
def test_any_bytes_give_a_result_or_a_user_error(name):
    write("labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\nweed:250,50,80::\n")
    write("_classes.csv", "Pixel Value, Class\n0, background\n1, weed\n4, crop")
    write("list.txt", 'image,mask\n"a.png","b.png"\nc.jpg\tD:\\d.png')
    np.save("mask.npy", np.eye(3, dtype=np.uint8))
    savemat("mask.mat", {"mask": np.eye(3, dtype=np.uint8)})
    file = Path(name)

    @FUZZ
    @given(damaged(file.read_bytes()))
    def parse(content):
        file.write_bytes(content)
        with suppress(UserError):
            if file.stem == "mask":
                assert read_array(content, name).mode in ("I", "RGB")
            elif file.stem == "list":
                assert all(isinstance(entry, UserError) for entry in read_list(file, None, Findings()))
            else:
                assert len(read_class_file(file).classes) >= 2

    parse()


def test_the_summary_counts_only_the_text_files_that_are_not_read():
    pairs("images/{split}_{row}.png", "masks/{split}_{row}.png", classes="class_names.txt")
    assert "other text files" not in read(ROOT).findings.counts
    write(ROOT / "notes/todo.txt", "Label more images.")
    assert read(ROOT).findings.counts["other text files"].startswith("1, such as todo.txt")
