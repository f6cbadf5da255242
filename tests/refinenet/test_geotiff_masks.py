"""Masks as GIS tools write them."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from refinenet.segmentation.labels import VOID
from tests.refinenet.support import as_scored, blocks, photo_of, read

LABELS = blocks(0)


def placed(x=500_000, y=4_000_000, width=1, height=1, epsg=32633, is_point=False, as_matrix=False):
    keys = (34735, "H", 16, (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1 + is_point, 3072, 0, 1, epsg))
    if as_matrix:
        return [keys, (34264, "d", 16, (width, 0, 0, x, 0, -height, 0, y, *[0] * 7, 1))]
    return [keys, (33550, "d", 3, (width, height, 0)), (33922, "d", 6, (0, 0, 0, x, y, 0))]


def write_tile(values, tags=(), nodata=None, name="a", image_tags=(), **options):
    for folder in ("data/images", "data/masks"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    image = np.asarray(photo_of(blocks(ord(name))))
    tifffile.imwrite(f"data/images/{name}.tif", image, extratags=[*placed(), *image_tags])
    tags = [*tags, *([] if nodata is None else [(42113, "s", 0, str(nodata))])]
    tifffile.imwrite(f"data/masks/{name}.tif", values, extratags=tags, metadata=None, **options)


def classes(**settings):
    return as_scored("data", **settings)["labels"][0].numpy()


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        *((dtype, {}) for dtype in ("i1", "i2", "u4", "i8", "f4", "f8")),
        ("u1", {"bitspersample": 4}),
        ("u1", {"photometric": "miniswhite"}),
        ("u1", {"colormap": np.arange(768, dtype=np.uint16).reshape(3, 256) * 80}),
    ],
)
def test_any_type_gives_its_stored_values(dtype, options):
    write_tile(LABELS.astype(dtype), placed(), **options)
    np.testing.assert_array_equal(classes(), LABELS)


def test_overviews_are_skipped_and_a_mask_band_hides_pixels():
    write_tile(LABELS)
    is_valid = np.arange(56)[None].repeat(40, axis=0) > 9
    with tifffile.TiffWriter("data/masks/a.tif") as file:
        file.write(LABELS, metadata=None)
        file.write(is_valid, subfiletype=4, photometric="mask", metadata=None)
        file.write(LABELS[::2, ::2], subfiletype=1, metadata=None)
    np.testing.assert_array_equal(classes(), np.where(is_valid, LABELS.astype(int), VOID))


@pytest.mark.parametrize(
    ("dtype", "value", "declared"),
    [
        ("f4", np.nan, "nan"),
        ("f8", np.nan, None),
        ("f4", -3.4028235e38, -3.4028235e38),
        ("i2", -9999, -9999),
        ("u2", 65535, 65535),
    ],
)
@pytest.mark.parametrize("is_named", [False, True])
def test_no_data_is_ignored(dtype, value, declared, is_named):
    values, expected = LABELS.astype(dtype), LABELS.astype(int)
    values[:4], expected[:4] = value, VOID
    write_tile(values, placed(), declared)
    if is_named:
        Path("data/classes.txt").write_text("a\nb\nc")
    assert read("data").labels.count == 3
    np.testing.assert_array_equal(classes(), expected)


def test_a_no_data_value_of_0_is_ignored_unless_it_is_needed_as_a_class():
    write_tile(LABELS, nodata=0)
    assert "as no-data, so it is ignored" in read("data").findings.warnings[0]
    np.testing.assert_array_equal(classes(), np.where(LABELS, LABELS.astype(int), VOID))
    np.testing.assert_array_equal(classes(mask_nodata="class"), LABELS)
    write_tile(np.uint8(LABELS > 0), nodata=0)
    assert "as no-data, and it is trained on" in read("data").findings.warnings[0]
    np.testing.assert_array_equal(classes(), LABELS > 0)


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({"x": 500_010}, "offset by 10.0 columns and 0.0 rows"),
        ({"y": 3_999_999}, "offset by 0.0 columns and 1.0 rows"),
        ({"width": 2, "height": 2}, "resolution"),
        ({"y": 3_999_960, "height": -1, "as_matrix": True}, "orientation"),
        ({"epsg": 32632}, "EPSG:32632"),
    ],
)
def test_a_mask_on_another_grid_is_refused(grid, cause):
    write_tile(LABELS, placed(), name="b")
    write_tile(LABELS, placed(**grid))
    (error,) = read("data").findings.errors
    assert "masks/a.tif" in error
    assert cause in error


@pytest.mark.parametrize(
    "grid", [{"x": 500_000.01}, {"as_matrix": True}, {"x": 500_000.9, "y": 3_999_999.5, "is_point": True}]
)
def test_the_same_grid_may_be_written_in_another_way(grid):
    write_tile(LABELS, placed(**grid))
    np.testing.assert_array_equal(classes(), LABELS)


def test_world_files_are_compared_too():
    for name, x in (("a", 500_000.5), ("b", 500_020.5)):
        write_tile(LABELS, name=name)
        Path(f"data/masks/{name}.tif").unlink()
        Image.fromarray(LABELS).save(f"data/masks/{name}.png")
        Path(f"data/masks/{name}.pgw").write_text(f"1\n0\n0\n-1\n{x}\n3999999.5\n")
    (error,) = read("data").findings.errors
    assert "b.png" in error
    assert "offset by 20.0 columns" in error


def test_a_mask_on_the_grid_of_a_rotated_image_is_rotated_with_it():
    write_tile(LABELS, placed(), image_tags=[(274, "H", 1, 3)])
    np.testing.assert_array_equal(classes(), np.rot90(LABELS, 2))
