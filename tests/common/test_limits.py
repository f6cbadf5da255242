"""Oversized input is refused before its memory is allocated, and indexing takes memory in proportion to the data."""

import gzip
import io
import resource
import struct
import tracemalloc
import zipfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from accelvision_common import UserError
from accelvision_common.data.files import find_images
from accelvision_common.data.findings import Findings
from accelvision_common.io import limits
from accelvision_common.io.archives import read_npz
from accelvision_common.io.text import load_yaml, read_text
from accelvision_common.media.images import ImageFile
from tests.pictures import load_image


@contextmanager
def refused_within(megabytes, match):
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + megabytes * 2**20, before[1]))
    try:
        with pytest.raises(UserError, match=match):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def sparse(name, size):
    with Path(name).open("wb") as file:
        file.truncate(size)
    return Path(name)


@pytest.mark.parametrize("side", [12_500, 60_000])
def test_pixels(side):
    Image.new("RGB", (1, 1)).save("huge.png")
    png = bytearray(Path("huge.png").read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    Path("huge.png").write_bytes(png)
    with refused_within(64, "limit of 150,000,000 pixels"):
        load_image("huge.png")


def test_file_sizes():
    with refused_within(64, "limit of 1 GiB"):
        load_image(sparse("a.png", limits.IMAGE_BYTES + 1))
    with refused_within(64, "limit is 2 GiB"):
        read_text(sparse("a.json", limits.TEXT_BYTES + 1))
    with refused_within(64, "limit is 16 MiB"):
        load_yaml(sparse("a.yaml", limits.ANNOTATION_BYTES + 1))


def test_an_array_that_claims_a_terabyte():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (2**38,)})
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("points.npy", header.getvalue())
    with refused_within(64, "unpacks to more than"):
        read_npz(Path("a.npz"))


def test_gzip(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 128 * 2**20)
    Path("a.json.gz").write_bytes(gzip.compress(bytes(2**20)) * 256)
    with refused_within(64, "unpacks to more than"):
        read_text(Path("a.json.gz"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[" * 10_000, "nested deeper"),
        ("a: &a [*a]", "expands to more"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "expands to more"),
    ],
    ids=["nesting", "a cycle", "aliases"],
)
def test_yaml(text, cause):
    Path("a.yaml").write_text(text)
    with refused_within(64, cause):
        load_yaml(Path("a.yaml"))


def test_yaml_keys_must_be_unique_at_any_depth():
    Path("a.yaml").write_text("a:\n- x: 1\n  y: 2\n  x: 3\n")
    with pytest.raises(UserError, match="x twice, on lines 2 and 4"):
        load_yaml(Path("a.yaml"))


def test_yaml_keeps_a_file_name_that_is_not_utf8():
    Path("a.yaml").write_text(r'data: "a\uDCFF"')
    assert load_yaml(Path("a.yaml")) == {"data": "a\udcff"}


def test_ordinary_aliases_are_read():
    Path("a.yaml").write_text("a: &a {x: 1}\nb: {<<: *a, y: 2}")
    assert load_yaml(Path("a.yaml"))["b"] == {"x": 1, "y": 2}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_encodings(encoding):
    Path("a.txt").write_bytes("a é 字\r\nb\rc".encode(encoding))
    assert read_text(Path("a.txt")) == "a é 字\nb\nc"


def test_indexing_takes_memory_in_proportion_and_holds_no_pixels():
    Image.new("RGB", (128, 128)).save("one.png")

    def peak(count):
        folder = Path(str(count))
        folder.mkdir()
        for index in range(count):
            (folder / f"{index}.png").hardlink_to("one.png")
        tracemalloc.start()
        assert len(Findings().inspect(find_images(folder), ImageFile.facts, "")) == count
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    few, many = peak(200), peak(2000)
    assert many < 11 * few
    assert many < 2000 * 4096  # where one image's pixels take 49 kB
