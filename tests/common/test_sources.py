"""Finding files, zip files, the choice of held-out samples, and the message for an unknown layout."""

import io
import os
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from accelvision_common.data import limits
from accelvision_common.data.files import find_files, scanning
from accelvision_common.data.holdout import SampleIndex, hold_out, hold_out_singly, numbered
from accelvision_common.data.layouts import unknown_layout
from accelvision_common.data.tables import local_path
from accelvision_common.errors import UserError
from tests.support import begin_run

QUICK = settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def touch(*names):
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.touch()


def index(groups, digests=None, strata=None):
    count = len(groups)
    names = list(map(str, range(count)))
    return SampleIndex(names, names, digests or names, numbered(groups), np.array(strata or [0] * count))


def test_without_groups_the_choice_is_that_of_data_version_1():
    for count, fraction, seed in ((50, 0.1, 0), (50, 0.1, 1), (7, 0.3, 0), (3, 0.5, 0), (50, 0, 0), (4000, 0.1, 0)):
        held = hold_out(index(range(count)), fraction, seed, most=200)
        assert held.tolist() == hold_out_singly(count, fraction, seed, most=200).tolist()
        assert held.sum() == (min(round(count * fraction), 200) if count > 3 else 0)


@QUICK
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 40), st.integers(-1, 2)), min_size=1), st.floats(0, 0.9))
def test_no_copy_is_on_both_sides_and_every_stratum_is_still_trained_on(samples, fraction):
    groups, digests, strata = map(list, zip(*samples, strict=True))
    held = hold_out(index(groups, digests, strata), fraction, 0, most=100)
    assert set(np.array(digests)[held]).isdisjoint(np.array(digests)[~held])
    assert set(np.array(strata)[~held]) - {-1} == set(strata) - {-1}


def test_groups_are_held_out_whole_and_each_stratum_gives_its_share():
    groups = np.arange(120) // 4
    held = hold_out(index(groups.tolist(), strata=[0] * 80 + [1] * 40), 0.2, 0, most=100)
    assert (held[:80].sum(), held[80:].sum()) == (16, 8)
    assert set(groups[held]).isdisjoint(groups[~held])


def test_where_every_group_is_too_large_the_smallest_validates():
    groups = [0] * 30 + [1] * 25 + [2] * 30 + [3] * 30
    assert hold_out(index(groups), 0.05, 0, most=100).tolist() == [group == 1 for group in groups]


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
    with scanning(2) as scan:
        assert [path.name for path in find_files(Path("data"))] == ["a.png", "loop.png"]
    locked, loop = scan.warnings()
    assert locked == f"{Path('data/locked')} is skipped: Permission denied"
    assert loop.startswith(f"{Path('data/loop')} is skipped")


def test_a_folder_called_runs_is_data_only_for_a_run_that_began_on_it():
    touch("data/a.png", "data/runs/b.png")
    with scanning(1):
        assert len(find_files(Path("data"))) == 2
    with scanning(2) as scan:
        assert len(find_files(Path("data"))) == 1
    assert "Rename it" in scan.warnings()[0]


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
    assert found_in("data/site") == ["a.png", "samples/b.png"]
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


def test_a_changed_archive_is_unpacked_again():
    assert unpack(packed({"a.txt": "1"})) == {"a.txt": "1"}
    assert unpack(packed({"a.txt": "22"})) == {"a.txt": "22"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (packed({"../a.txt": "1"}), "outside its folder"),
        (packed({"a.txt": "1"})[:-9], "not a whole .zip"),
        (packed({"b.txt": "sound"}, zipfile.ZIP_STORED).replace(b"sound", b"wrong"), "Cannot unpack b.txt"),
        (packed({"a.txt": "1", "b.txt": "2"}).replace(b"b.txt", b"a.txt"), "a.txt twice"),
        (packed({"a.txt": "0" * 600, "b.txt": "0" * 600}), "more than the limit"),
        (packed({}), "no files"),
    ],
    ids=["outside", "cut", "damaged", "twice", "large", "empty"],
)
def test_an_archive_that_cannot_be_used(content, message, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    with pytest.raises(UserError, match=message):
        unpack(content)


@QUICK
@given(st.integers(0, 230), st.binary(min_size=1, max_size=4))
def test_any_damage_to_an_archive_gives_its_files_or_a_message(start, damage):
    content = packed({"set/a.txt": "text " * 20, "set/b.txt": "more"})
    with suppress(UserError):
        assert set(unpack(content[:start] + damage + content[start + len(damage) :]).values()) <= {"text " * 20, "more"}


LAYOUTS = {
    "folders": "images/NAME.jpg with masks/NAME.png",
    "COCO": "a .json file with `images`",
    "YOLO": "data.yaml, with images/NAME.jpg and labels/NAME.txt",
}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            ["images/a.png", "images/b.png", "labels/a.txt"],
            ["images/ (2 .png)", "layout: YOLO", "Missing: data.yaml\n"],
        ),
        (["images/a.jpg", "Maskes/a.png"], ["layout: folders", "Missing: masks/NAME.png (is it Maskes/?)"]),
        (["a.jpg", "all.json"], ["./ (1 .jpg, 1 .json)", "layout: COCO", "their content"]),
        (["export.tar.gz"], ["Unpack export.tar.gz first"]),
    ],
)
def test_an_unknown_layout_is_told_what_was_found_and_what_is_missing(files, expected):
    touch(*(f"data/{name}" for name in files))
    message = str(unknown_layout(Path("data"), "segmentation data", LAYOUTS))
    assert [part for part in expected if part not in message] == []
