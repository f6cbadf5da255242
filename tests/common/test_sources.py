"""Finding files, and zip files."""

import io
import os
import shutil
import struct
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from accelvision_common.config.settings import TrainConfig
from accelvision_common.data.annotations.discovery import find_annotations
from accelvision_common.data.dataset import Dataset
from accelvision_common.data.files import find_files, scanning
from accelvision_common.data.findings import Findings
from accelvision_common.data.pairing import pair_by_name
from accelvision_common.data.sources import find_sources
from accelvision_common.data.tables import local_path
from accelvision_common.errors import UserError
from accelvision_common.io import limits
from accelvision_common.media.images import ImageFile
from tests.support import begin_run

QUICK = settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def touch(*names):
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.touch()


def test_a_link_to_itself_and_an_unreadable_folder_cost_only_themselves(monkeypatch):
    touch("data/a.png", "data/locked/b.png")
    for name in ("loop", "loop.png"):
        Path("data", name).symlink_to(name)
    scandir = os.scandir

    def guarded(folder):  # permissions do not bind root
        if Path(folder).name == "locked":
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", guarded)
    with scanning() as scan:
        assert [path.name for path in find_files(Path("data"))] == ["a.png", "loop.png"]
    locked, loop = scan.warnings()
    assert locked == f"{Path('data/locked')} is skipped: Permission denied"
    assert loop.startswith(f"{Path('data/loop')} is skipped")


def test_a_folder_called_runs_is_data_and_a_run_within_it_is_counted():
    touch("data/a.png", "data/runs/b.png", "data/runs/first/samples/step-0000001-a.jpg", "data/c.dcm")
    begin_run("data/runs/first")
    with scanning() as scan:
        assert found_in("data") == ["a.png", "runs/b.png"]
    run, unread = scan.warnings()
    assert str(Path("data/runs/first")) in run
    assert "1 .dcm" in unread


def find_one_image(source):
    """The findings of a task whose reader takes only images/a.png, and uses labels/a.json whatever its encoding."""

    def find(source):
        find_annotations(source.path, without=["LabelMe"])
        image = source.path / "images/a.png"
        pair_by_name(source.path, [image], find_files(source.path, [".json"]))
        return {"train": [ImageFile("a.png", image)]}

    dataset = Mock(Dataset, settings=TrainConfig(data=source), findings=Findings(), roots={}, find=find)
    find_sources(dataset)
    return dataset.findings


def test_images_and_text_files_outside_every_sample_are_counted():
    touch("data/images/a.png", "data/previews/a.png", "data/previews/b.png")
    touch("data/notes.txt", "data/table.csv", "data/settings.yaml")
    findings = find_one_image("data")
    (warning,) = findings.warnings
    assert warning.startswith(f"2 images, such as {Path('data/previews/a.png')}")
    assert findings.counts["other text files"].startswith("3,")


def test_a_file_in_a_legacy_encoding_is_skipped_only_if_no_reader_uses_it():
    touch("data/images/a.png", "data/labels/a.json")
    for name in ("labels/a.json", "b.json"):
        Path("data", name).write_text('{"shapes": [], "note": "blé"}', "latin-1")
    (warning,) = find_one_image("data").warnings
    assert warning.startswith(f"{Path('data/b.json')} is skipped")


def found_in(folder):
    return [path.relative_to(folder).as_posix() for path in find_files(Path(folder))]


def test_a_run_is_no_data_even_with_a_comment_atop_its_settings():
    touch("data/a.png", "data/out/samples/step-0000001-a.jpg", "data/out/predicted/a.png")
    begin_run("data/out", data="data")
    config = Path("data/out/config.yaml")
    config.write_text(f"# the first try\n\n{config.read_text()}")
    assert found_in("data") == ["a.png"]


def test_data_that_shares_its_folder_with_a_run_stays_data():
    touch("data/site/a.png", "data/site/samples/b.png", "data/site/samples/step-0000001-a.jpg")
    begin_run("data/site", data="data/site")
    with scanning() as scan:
        assert found_in("data/site") == ["a.png", "samples/b.png"]
    assert Path("data/site/samples/step-0000001-a.jpg") in scan.skipped
    assert found_in("data") == ["site/a.png", "site/samples/b.png"]


def test_a_copy_of_a_runs_settings_hides_no_data():
    touch("data/site/a.png")
    begin_run("run")
    Path("run/config.yaml").rename("data/site/config.yaml")
    assert found_in("data") == ["site/a.png"]


def packed(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def unpack(content):
    Path("data.zip").write_bytes(content)
    folder = local_path("data.zip")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_names_as_windows_and_macos_pack_them():
    content = packed({"set\\train\\a.txt": "1", "set/train/XX.txt": "2"}).replace(b"XX", "é".encode())
    assert unpack(content) == {"train/a.txt": "1", "train/é.txt": "2"}


def test_names_in_a_legacy_encoding_are_read_from_their_unicode_field_or_reported(capsys):
    legacy, info = "\u6536.txt".encode("gbk"), zipfile.ZipInfo("XX.txt")
    unpack(packed({"XX.txt": "1"}).replace(b"XX.txt", legacy))
    assert "encoding" in "".join(capsys.readouterr())
    field = struct.pack("<BI", 1, zlib.crc32(legacy)) + "\u6536.txt".encode()
    info.extra = struct.pack("<HH", 0x7075, len(field)) + field
    assert unpack(packed({info: "2"}).replace(b"XX.txt", legacy)) == {"\u6536.txt": "2"}
    assert "encoding" not in "".join(capsys.readouterr())


def test_only_free_space_limits_an_archive(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 100)
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert unpack(packed({"a.txt": "0" * 600})) == {"a.txt": "0" * 600}
    with pytest.raises(UserError, match="free space"):
        unpack(packed({"a.txt": "0" * 600, "b.txt": "0" * 600}))


def test_a_changed_archive_is_unpacked_again():
    assert unpack(packed({"a.txt": "1"})) == {"a.txt": "1"}
    assert unpack(packed({"a.txt": "22"})) == {"a.txt": "22"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (packed({"../a.txt": "1"}), "outside its folder"),
        (packed({"a.txt": "1"})[:-9], "not a complete .zip"),
        (packed({"b.txt": "sound"}, zipfile.ZIP_STORED).replace(b"sound", b"wrong"), "Cannot unpack b.txt"),
        (packed({"a.txt": "1", "b.txt": "2"}).replace(b"b.txt", b"a.txt"), "a.txt twice"),
        (packed({"a.txt": "1"}).replace(b"\x14\0\0\0\x08", b"\x14\0\0\0\x09"), "deflate64.*Unpack it"),
        (packed({}), "no files"),
    ],
    ids=["outside", "cut", "damaged", "twice", "deflate64", "empty"],
)
def test_an_archive_that_cannot_be_used(content, message):
    with pytest.raises(UserError, match=message):
        unpack(content)


@QUICK
@given(st.integers(0, 230), st.binary(min_size=1, max_size=4))
def test_any_damage_to_an_archive_gives_its_files_or_a_message(start, damage):
    content = packed({"set/a.txt": "text " * 20, "set/b.txt": "more"})
    with suppress(UserError):
        assert set(unpack(content[:start] + damage + content[start + len(damage) :]).values()) <= {"text " * 20, "more"}
