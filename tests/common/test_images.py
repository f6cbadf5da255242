"""Decoding: formats, value ranges, bands and colour profiles."""

import contextlib
import io
import pickle
import sys
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps

from accelvision_common import UserError
from accelvision_common.config.settings import ImageSettings
from accelvision_common.io import limits
from accelvision_common.media.arrays import to_image, to_tensor
from accelvision_common.media.images import BadSample, ImageFile
from accelvision_common.media.pixel_mapping import PixelMapping
from accelvision_common.media.pixel_stats import PixelStats
from accelvision_common.media.pixel_survey import choose_mappings, mapping_warnings
from tests.pictures import linear_profile, load_image, ramp, saved, tiff

GREY, COLOUR, SIX = (ramp(0, 255, np.uint8, bands) for bands in (None, 3, 6))
SMOOTH = np.asarray(Image.fromarray(COLOUR[:2, :2]).resize((40, 32), Image.Resampling.BILINEAR))
NIR = np.dstack([COLOUR, ramp(20, 255, np.uint8)])
PLANES = {"photometric": "minisblack", "planarconfig": "separate"}


def scaled(values, low, high, dtype):
    stretched = low + values.astype(float) * (high - low) / 255
    return (stretched if np.dtype(dtype).kind == "f" else stretched.round()).astype(dtype)


def read(*encoded, any_bands=True, **flags):
    """Read these files as training would. Returns the images (H, W, C), the mapping and the warnings."""
    files, given = [ImageFile("", lambda data=data: data) for data in encoded], ImageSettings(**flags)
    stats = {f"file{index}": file.facts().stats for index, file in enumerate(files)}
    [mapping] = choose_mappings([list(stats.values())], given, any_bands)
    images = [to_tensor(replace(file, mapping=mapping).rgb()).permute(1, 2, 0).numpy() for file in files]
    return images, mapping, "\n".join(mapping_warnings(stats, mapping, given))


def assert_shows(found, expected, atol=1):
    np.testing.assert_allclose(found, np.broadcast_to(np.atleast_3d(expected), found.shape).astype(int), atol=atol)


DEEP = {
    "12-bit TIFF": (tiff(scaled(GREY, 0, 4095, "u2")), GREY),
    "12-bit PNG": (saved(scaled(GREY, 0, 4095, "u2"), "PNG"), GREY),
    "12-bit PGM": (saved(scaled(GREY, 0, 4095, "u2"), "PPM"), GREY),
    "12-bit colour PNG": (imagecodecs.png_encode(scaled(COLOUR, 0, 4095, "u2")), COLOUR),
    "12-bit colour LZW": (tiff(scaled(COLOUR, 0, 4095, "u2"), compression="lzw", predictor=True), COLOUR),
    "16-bit big-endian": (tiff(scaled(COLOUR, 0, 65535, "u2"), byteorder=">", tile=(16, 16)), COLOUR),
    "thermal": (tiff(scaled(GREY, 29000, 31000, "u2")), GREY),
    "signed CT": (tiff(scaled(GREY, -1024, 3071, "i2")), GREY),
    "signed bytes": (tiff(scaled(GREY, -128, 127, "i1")), GREY),
    "32-bit": (tiff(scaled(GREY, 0, 2**32 - 1, "u4"), bigtiff=True), GREY),
    "floats to 3000": (tiff(scaled(GREY, 0, 3000, "f4")), GREY),
    "floats to 1.001": (tiff(scaled(GREY, 0, 1.001, "f4")), GREY),
    "floats to 255": (tiff(scaled(COLOUR, 0, 255, "f4"), photometric="rgb"), COLOUR),
    "decibels": (tiff(scaled(GREY, -30, -2, "f8")), GREY),
    "half floats": (tiff(scaled(GREY, 0, 1, "f2")), GREY),
    "white is zero, 8 bits": (tiff(255 - GREY, photometric="miniswhite"), GREY),
    "white is zero, 12 bits": (tiff(scaled(GREY, 4095, 0, "u2"), photometric="miniswhite"), GREY),
    "white is zero, floats": (tiff(scaled(GREY, 1, 0, "f4"), photometric="miniswhite"), GREY),
    "three grey planes": (tiff(COLOUR.transpose(2, 0, 1), **PLANES), COLOUR),
    "two bands": (tiff(SIX[..., :2], photometric="minisblack", planarconfig="contig"), SIX[..., :2]),
    "four bands": (tiff(NIR, photometric="rgb", extrasamples=["unspecified"]), NIR),
    "six planes": (tiff(scaled(SIX, 0, 4095, "u2").transpose(2, 0, 1), **PLANES), SIX),
    "six bands as tifffile saves an array": (tiff(SIX), SIX),
    "six channels of ImageJ": (tiff(SIX.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}), SIX),
}


@pytest.mark.parametrize("name", DEEP)
def test_contrast_and_bands_are_kept(name):
    encoded, expected = DEEP[name]
    [found], _, warned = read(encoded)
    assert_shows(found, expected)
    assert (found.shape[2], warned) == (expected.shape[2] if expected.ndim == 3 else 3, "")


def test_one_range_serves_the_whole_data_set():
    (bright, dark), mapping, _ = read(tiff(ramp(0, 4000, "u2")), tiff(ramp(0, 1000, "u2")))
    assert (mapping.value_range, bright.max(), dark.max()) == ((0, 4095), 249, 62)


def test_8_bit_images_beside_deep_ones_are_left_as_they_are():
    for flags in ({}, {"value_range": (0.0, 4095.0)}):
        for found in read(DEEP["12-bit TIFF"][0], saved(GREY, "PNG"), **flags)[0]:
            assert_shows(found, GREY)


def test_types_that_fill_their_own_ranges_keep_them():
    for found in read(DEEP["half floats"][0], tiff(scaled(GREY, 0, 65535, "u2")))[0]:
        assert_shows(found, GREY)


def test_an_image_that_the_range_flattens_or_clips_is_named():
    warned = read(tiff(ramp(0, 65535, "u2")), DEEP["12-bit TIFF"][0])[2]
    assert warned.startswith("file1: ")
    assert "nearly flat" in warned
    assert "clipped" in read(DEEP["floats to 3000"][0], value_range=(-9.0, 0.0))[2]


def test_hot_and_missing_pixels_do_not_set_the_range():
    values = scaled(GREY, 100, 900, "f4")
    values[0, :4], values[1] = (np.nan, np.inf, 60000, -np.inf), -9999
    [found], mapping, _ = read(tiff(values, extratags=[(42113, "s", 0, "-9999")]))
    assert mapping.value_range == pytest.approx((100, 900), abs=4)
    assert_shows(found[2:], GREY[2:])
    assert (found[0, :4, 0].tolist(), found[1].max()) == ([0, 0, 255, 0], 0)


def test_flags_override_the_range_and_the_bands():
    [window], _, warned = read(DEEP["signed CT"][0], value_range=(-160.0, 240.0))
    assert not warned
    assert_shows(window, (scaled(GREY, -1024, 3071, "i2") + 160).clip(0, 400) / 400 * 255)
    assert_shows(read(DEEP["six planes"][0], bands=(5, 3, 0))[0][0], SIX[..., [5, 3, 0]])
    assert_shows(read(DEEP["six planes"][0], bands=(4,))[0][0], SIX[..., 4])

    dark = [saved(GREY // 17, "PNG")] * 2
    assert "--value-range auto" in read(*dark)[2]
    assert_shows(read(*dark, value_range="auto")[0][0], GREY // 17 * 17)


def test_a_task_of_rgb_takes_the_first_bands_and_says_so():
    [found], _, warned = read(DEEP["six planes"][0], any_bands=False)
    assert_shows(found, SIX[..., :3])
    assert "of 6 bands, only the first three" in warned
    with pytest.raises(UserError, match="one band or three"):
        read(DEEP["six planes"][0], any_bands=False, bands=(0, 1))


@pytest.mark.parametrize(
    "encoded",
    [
        saved(NIR, "PNG"),
        saved(NIR, "TIFF"),
        tiff(NIR, photometric="rgb", extrasamples=["assocalpha"]),
        imagecodecs.png_encode(scaled(NIR, 0, 4095, "u2")),
    ],
    ids=["PNG", "TIFF", "premultiplied", "12-bit PNG"],
)
def test_infrared_is_not_taken_for_transparency(encoded):
    [found], _, warned = read(encoded)
    assert_shows(found, COLOUR)
    assert "--bands 0 1 2 drops it" in warned
    [found], _, warned = read(encoded, bands=(0, 1, 2, 3))
    assert_shows(found, NIR)
    assert not warned


def test_transparency_is_laid_over_white():
    alpha = np.full_like(GREY, 255)
    alpha[:8], alpha[8] = 0, 128
    share, cut_out = alpha[..., None] / 255, np.dstack([COLOUR, alpha])
    premultiplied = np.dstack([(COLOUR * share).round().astype(np.uint8), alpha])
    for encoded in (
        saved(cut_out, "PNG"),
        saved(cut_out, "TIFF"),
        imagecodecs.png_encode(scaled(cut_out, 0, 65535, "u2")),
        tiff(premultiplied, photometric="rgb", extrasamples=["assocalpha"]),
    ):
        [found], _, warned = read(encoded)
        assert_shows(found, (COLOUR * share + 255 * (1 - share)).round())
        assert not warned


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK", "YCbCr", "LAB"])
def test_plain_images_read_the_same_without_icc(mode):
    image = Image.fromarray(SMOOTH).convert(mode)
    file = ImageFile("", lambda: saved(image, "TIFF"))
    assert np.array_equal(file.rgb(), replace(file, mapping=PixelMapping(apply_icc=False)).rgb())


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_images_are_turned_upright(orientation):
    tagged = Image.fromarray(COLOUR)
    tagged.getexif()[ExifTags.Base.Orientation] = orientation
    encoded = tiff(scaled(COLOUR, 0, 4095, "u2"), extratags=[(274, "H", 1, orientation)])
    upright = ImageOps.exif_transpose(tagged)
    assert_shows(read(encoded)[0][0], np.asarray(upright))
    assert ImageFile("", lambda: encoded).facts().size == upright.size


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "WEBP"])
def test_a_colour_profile_is_applied_unless_switched_off(format):
    file = ImageFile("", lambda: saved(np.full((8, 8, 3), 55, np.uint8), format, icc_profile=linear_profile()))
    assert_shows(np.array(file.rgb()), np.array(128), atol=2)  # 55 / 255 of linear light, in sRGB
    assert_shows(np.array(replace(file, mapping=PixelMapping(apply_icc=False)).rgb()), np.array(55))


@pytest.mark.parametrize("profile", [ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"junk"])
@pytest.mark.parametrize("pixels", [COLOUR, GREY], ids=["colour", "grey"])
def test_srgb_and_unusable_profiles_change_nothing(pixels, profile):
    assert_shows(read(saved(pixels, "PNG", icc_profile=profile))[0][0], pixels, atol=0)


def heic(pixels, **options):
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(file := io.BytesIO(), **options)
    return file.getvalue()


def test_avif_and_heic(monkeypatch):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    options = {"quality": 95, "exif": exif.tobytes()}
    for encoded in (saved(SMOOTH, "AVIF", subsampling="4:4:4", **options), heic(SMOOTH, chroma=444, **options)):
        Path("image").write_bytes(encoded)
        for icc in (False, True):
            assert_shows(np.array(load_image("image", PixelMapping(apply_icc=icc))), np.rot90(SMOOTH, -1), atol=8)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(BadSample, match="image: HEIC needs the heic extra"):
        load_image("image")


@pytest.mark.parametrize("format", ["TIFF", "GIF", "PNG", "WEBP"])
def test_further_pages_and_frames_are_counted(format):
    first, *others = (Image.fromarray(ramp(0, 255, np.uint8, seed=seed)) for seed in range(4))
    encoded = saved(first, format, save_all=True, append_images=others, lossless=True)
    (found, _), _, warned = read(encoded, encoded)
    assert_shows(found, GREY)
    assert "6 further pages or frames are skipped" in warned


def test_the_levels_of_a_pyramid_are_not_pages():
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(COLOUR, metadata=None)
        writer.write(COLOUR[::2, ::2], subfiletype=1, metadata=None)
    assert not read(file.getvalue())[2]


def test_arrays_and_images_are_read_as_their_files_are():
    values, mapping = scaled(GREY, -1024, 3071, "i2"), PixelMapping(value_range=(-1024, 3071))
    floats = values.astype(np.float32)
    for image in (values, floats, Image.fromarray(floats), GREY, GREY / 255):
        assert_shows(np.array(load_image(image, mapping)), GREY)
    with pytest.raises(UserError, match="has 3 bands"):
        load_image(COLOUR, PixelMapping(bands=(0, 1, 2, 3)))


def test_bands_follow_an_image_through_its_transforms():
    def transformed(image):
        return to_tensor(ImageOps.mirror(image.resize((25, 30)).crop((2, 3, 20, 21))))

    image = pickle.loads(pickle.dumps(load_image(SIX, PixelMapping(bands=tuple(range(6))))))
    assert all(transformed(image)[band].equal(transformed(Image.fromarray(SIX[..., band]))[0]) for band in range(6))
    assert np.array_equal(to_image(to_tensor(image)), SIX[..., :3])


@pytest.mark.parametrize(("limit", "most"), [("PIXELS", 1000), ("BANDS", 5), ("IMAGE_BYTES", 10_000)])
def test_a_tiff_past_the_limits_is_refused(limit, most, monkeypatch):
    monkeypatch.setattr(limits, limit, most)
    with pytest.raises(BadSample, match="the limit of"):
        ImageFile("", lambda: DEEP["six planes"][0]).rgb()


SEEDS = [
    *(encoded for encoded, _ in DEEP.values()),
    *(saved(NIR, format) for format in ("PNG", "GIF", "WEBP", "BMP", "AVIF")),
    saved(SMOOTH, "JPEG", icc_profile=linear_profile()),
    heic(SMOOTH),
]


@st.composite
def damaged_files(draw):
    data = bytearray(draw(st.sampled_from(SEEDS)))
    for position, value in draw(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=6)):
        data[position % len(data)] = value
    return bytes(data[: draw(st.none() | st.integers(0, len(data)))])


@settings(max_examples=400, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(damaged_files() | st.binary(max_size=64))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_bytes_give_an_image_or_a_message(encoded):
    file = ImageFile("", lambda: encoded)
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(UserError):
        patch.setattr(limits, "PIXELS", 100_000)
        raster = file.raster()
        stats = PixelStats.of(raster)
        [mapping] = choose_mappings([[stats]], ImageSettings(), any_bands=True)
        list(mapping_warnings({"file": stats}, mapping, ImageSettings()))
        assert to_tensor(mapping.apply(raster, upright=False)).shape == (mapping.channels, *raster.size[::-1])
