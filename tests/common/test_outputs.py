"""No command destroys a file that it cannot show to be its own earlier output."""

import os
import shutil
from pathlib import Path

import pytest

from accelvision_common.errors import UserError
from accelvision_common.storage.manifest import MANIFEST, Manifest
from accelvision_common.storage.outputs import Outputs
from tests.support import begin_run

OUT = Path("out")


def put(path, text="theirs"):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def contents(folder="."):
    return {
        path.as_posix(): path.read_text()
        for path in Path(folder).rglob("*")
        if path.is_file() and path.name != MANIFEST
    }


@pytest.mark.parametrize("name", ["a.txt", os.fsdecode(b"caf\xe9.txt")])
def test_an_earlier_result_is_replaced_without_a_word(name, capsys):
    for text in ("first", "second"):
        Outputs(OUT).write_text(OUT / name, text)
    assert contents() == {f"out/{name}": "second"}
    assert capsys.readouterr().err == ""


def test_foreign_files_are_moved_aside_with_one_line(capsys):
    paths, outputs = [put("out/a.txt", "a"), put("out/deep/b.txt", "b")], Outputs(OUT)
    for path in paths:
        outputs.write_text(path, "new")
    assert contents("out/.replaced") == {"out/.replaced/a.txt": "a", "out/.replaced/deep/b.txt": "b"}
    assert [path.read_text() for path in paths] == ["new", "new"]
    (line,) = capsys.readouterr().err.splitlines()
    assert "out/.replaced" in line


def test_a_result_that_was_corrected_is_the_users():
    for correction in ("once", "twice"):
        Outputs(OUT).write_text(OUT / "a.txt", "result")
        put("out/a.txt", correction)
    Outputs(OUT).write_text(OUT / "a.txt", "result")
    assert contents() == {"out/a.txt": "result", "out/.replaced/a.txt": "once", "out/.replaced-2/a.txt": "twice"}


def test_a_single_file_moves_beside_itself():
    put("model.onnx.old", "older")
    Outputs().write_text(put("model.onnx"), "new")
    assert contents() == {"model.onnx": "new", "model.onnx.old": "older", "model.onnx.old-2": "theirs"}


def test_equal_content_needs_no_copy_and_overwrite_keeps_none():
    Outputs(OUT).write_text(put("out/a.txt", "same"), "same")
    Outputs(OUT, overwrite=True).write_text(put("out/b.txt"), "new")
    assert contents() == {"out/a.txt": "same", "out/b.txt": "new"}


def test_a_failed_write_moves_nothing():
    with pytest.raises(ZeroDivisionError), Outputs(OUT).writing(put("out/a.txt")) as scratch:
        scratch.write_text(str(1 / 0))
    assert contents() == {"out/a.txt": "theirs"}


def test_a_link_is_moved_and_what_it_leads_to_stays():
    OUT.mkdir()
    (OUT / "a.txt").symlink_to(put("kept.txt").resolve())
    Outputs(OUT).write_text(OUT / "a.txt", "new")
    assert contents() == {"kept.txt": "theirs", "out/a.txt": "new", "out/.replaced/a.txt": "theirs"}


def test_only_our_own_stale_results_are_deleted():
    outputs = Outputs(OUT)
    outputs.write_text(OUT / "0001.png", "ours")
    for path in (OUT / "0001.png", put("out/0002.png")):
        outputs.discard(path)
    assert contents() == {"out/.replaced/0002.png": "theirs"}


def test_not_even_overwrite_replaces_an_input():
    photo = put("photos/a.png")
    Path("link").symlink_to("photos")
    with pytest.raises(UserError, match=r"link/a\.png is an input"):
        Outputs(Path("link"), overwrite=True, inputs=[photo]).check([Path("link/a.png")])


@pytest.mark.parametrize(
    "name",
    ["model.safetensors", "results.json", "samples/step-0000001-a.jpg", "checkpoints/step-0000001/weights.safetensors"],
)
def test_a_runs_files_are_refused(name):
    begin_run("run")
    path = put(f"run/{name}")
    with pytest.raises(UserError, match=f"{name} belongs to the run"):
        Outputs().check([path])
    with pytest.raises(UserError, match="belongs to the run"):
        Outputs().write_text(path, "new")
    assert path.read_text() == "theirs"
    Outputs(overwrite=True).check([path])
    Outputs().check([put("run/model.onnx"), put("elsewhere/model.safetensors")])


@pytest.mark.parametrize("name", ["samples/a.png", "checkpoints/exported.pth"])
def test_a_command_can_be_repeated_into_a_folder_that_a_run_shares(name):
    begin_run(".")
    for text in ("first", "second"):
        Outputs().check([Path(name)])
        Outputs().write_text(Path(name), text)
    assert Path(name).read_text() == "second"


@pytest.mark.parametrize(
    "folder", ["val/masks", "VOC/SegmentationClass", "ann_dir/val", "gtFine/val/bonn", "train_labels", "testB"]
)
def test_labels_are_refused(folder):
    with pytest.raises(UserError, match=r"a\.png looks like a part of a data set"):
        Outputs(Path(folder)).check([put(f"{folder}/a.png"), Path(folder, "a.overlay.jpg")])


def test_an_annotation_is_known_by_its_content():
    with pytest.raises(UserError, match=r"a\.json looks like"):
        Outputs(OUT).check([put("out/a.json", '{"shapes": []}'), put("out/a.overlay.jpg")])


def test_results_in_a_folder_named_like_labels_are_not_refused():
    Outputs(Path("masks")).check([put("masks/a.png"), put("masks/a.overlay.jpg")])
    with pytest.raises(UserError, match="looks like"):
        Outputs(Path("labels")).check([put("labels/a.png")])
    Outputs(overwrite=True).write_text(Path("labels/a.png"), "ours")
    Outputs(Path("labels")).check([Path("labels/a.png")])


def test_results_are_still_ours_in_a_copy_of_the_folder():
    Outputs(OUT).write_text(OUT / "deep/a.txt", "first")
    copy = Path(shutil.copytree(OUT, "copy"))
    Outputs(copy).write_text(copy / "deep/a.txt", "second")
    assert contents(copy) == {"copy/deep/a.txt": "second"}


def test_manifest_lines_that_lack_fields_are_skipped():
    Outputs(OUT).write_text(OUT / "a.txt", "first")
    intact = Manifest(OUT).entries
    with (OUT / MANIFEST).open("a") as file:
        file.write('\n{"done": "a"}\n{"file": "a.txt"}\n{"done": "b", "source": "in", "results": 3, "summary": {}}')
    assert Manifest(OUT).entries == intact != []


@pytest.mark.parametrize(
    "damage", [None, b"", b'{"file": "a.t', b"\xff\x00\n3\n[1]", b'{"file": "a.txt"}\n{"scratch": 1}']
)
def test_without_a_readable_manifest_earlier_results_are_moved_aside(damage):
    Outputs(OUT).write_text(OUT / "a.txt", "first")
    if damage is None:  # as release 0.2.0 left its outputs
        (OUT / MANIFEST).unlink()
    else:
        (OUT / MANIFEST).write_bytes(damage)
    for text in ("second", "third"):
        Outputs(OUT).write_text(OUT / "a.txt", text)
    assert contents() == {"out/a.txt": "third", "out/.replaced/a.txt": "first"}


def test_compacting_merges_the_ranks_and_keeps_only_the_current_files(monkeypatch):
    for rank, name, text in (("1", "a", "old"), ("0", "a", "new"), ("1", "b", "new"), ("0", "gone", "new")):
        monkeypatch.setenv("RANK", rank)
        Outputs(OUT).write_text(OUT / name, text)
    (OUT / "gone").unlink()
    Manifest(OUT).compact(keep=lambda _: False)
    assert sorted(path.name for path in OUT.iterdir()) == [MANIFEST, "a", "b"]
    manifest = Manifest(OUT)
    assert sorted(manifest.entries, key=str) == [manifest.entry_of(OUT / name) for name in "ab"]
