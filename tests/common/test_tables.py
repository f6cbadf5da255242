"""Tables, the Hub, and the check's cache."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from accelvision_common import UserError
from accelvision_common.data import parquet
from accelvision_common.data.tables import is_table, local_path, read_tables
from accelvision_common.inference.sinks import open_sinks
from accelvision_common.inference.sources import find_image_inputs
from accelvision_common.media.images import BadSample, ImageFile
from accelvision_common.storage.outputs import Outputs
from tests.hub import serving


def picture(name, size=(4, 3)):
    Image.new("RGB", size, "teal").save(name)
    return ImageFile(name, Path(name))


def write(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def replace_unnoticed(path, change):
    """With the same length and date, which is all that most caches look at."""
    before = Path(path).stat()
    change()
    assert Path(path).stat().st_size == before.st_size
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_images_come_back_byte_for_byte_from_several_row_groups(monkeypatch):
    monkeypatch.setattr(parquet, "_GROUP_BYTES", 100)
    files = [picture(f"{index}.png", (index + 1, 3)) for index in range(5)]
    parquet.write_parquet(Path("t.parquet"), [{"image": file, "name": file.name, "x": [1.5]} for file in files])
    assert pq.read_metadata("t.parquet").num_row_groups == 3
    found = read_tables("t.parquet")["train"].images("image")
    assert [(file.name, file.read()) for file in found] == [(file.name, file.read()) for file in files]


def test_splits_follow_the_words_of_a_path():
    for number, name in enumerate(["data/train-0.parquet", "data/testA.parquet", "validation/0.parquet", "x.parquet"]):
        write(f"set/{name}", x=[number])
    assert {name: table.values("x") for name, table in read_tables("set").items()} == {
        "train": [0, 3],
        "test": [1],
        "val": [2],
    }


def test_tables_name_their_splits_by_the_common_rule():
    for number, name in enumerate(["train-00000-of-00001-9f3ab1c0", "eval-00000-of-00001-77d2e4aa"]):
        write(f"hub/data/{name}.parquet", x=[number])
    write("column.parquet", x=[0, 1], split=["default", "Holdout"])
    for source in ("hub", "column.parquet"):
        assert {name: table.values("x") for name, table in read_tables(source).items()} == {"train": [0], "test": [1]}
    write("boards/dev_board.parquet", x=[0])
    assert list(read_tables("boards")) == ["train"]
    write("hub/data/extra.parquet", x=[2])
    write("other.parquet", x=[0, 1], split=["train", "extra"])
    for source in ("hub", "other.parquet"):
        with pytest.raises(UserError, match=r"extra.*--val-data"):
            read_tables(source)


def test_paths_in_cells_start_at_the_table():
    write("set/t.parquet", image=["pictures\\a.png"])
    Path("set/pictures").mkdir()
    picture("set/pictures/a.png")
    assert read_tables("set/t.parquet")["train"].images("image")[0].rgb().size == (4, 3)


def test_a_wrong_column_is_named():
    write("t.parquet", photo=[1])
    with pytest.raises(UserError, match="no column 'foto', only photo"):
        read_tables("t.parquet", ["image=foto"])
    with pytest.raises(UserError, match="--columns OURS=YOURS"):
        read_tables("t.parquet")["train"].images("image")


def test_a_changed_table_is_not_served_stale():
    write("t.parquet", x=[1])
    assert read_tables("t.parquet")["train"].values("x") == [1]
    replace_unnoticed("t.parquet", lambda: write("t.parquet", x=[2]))
    assert read_tables("t.parquet")["train"].values("x") == [2]


def test_a_changed_image_is_checked_again():
    file = picture("a.bmp")
    assert file.facts().size == (4, 3)
    replace_unnoticed("a.bmp", lambda: Path("a.bmp").write_bytes(bytes(len(file.read()))))
    with pytest.raises(BadSample):
        file.facts()


def test_the_check_works_with_a_broken_cache(monkeypatch):
    Path("cache/accelvision").mkdir(parents=True)
    Path("cache/accelvision/check.sqlite").write_text("not a database" * 100)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    assert picture("a.png").facts().size == (4, 3)


def test_names_in_a_table_cannot_lead_outside_the_output():
    names = ["../../up.png", "/root.png", "C:\\dir\\..\\x.png", "same.png", "same.png", "", "n" * 300]
    write("t.parquet", name=names, image=[b""] * len(names))
    sources = find_image_inputs(Path("t.parquet"), Path("out")).sources
    outputs = [sink.path("{}.txt") for sink in open_sinks(sources, Path("out"), Outputs())]
    assert len(set(outputs)) == len(names)
    assert all(Path("out").resolve() in path.resolve().parents and len(path.name) < 255 for path in outputs)


def test_the_hub_serves_folders_and_parts_of_a_data_set():
    write("set/small/test-0.parquet", x=[1])
    Path("set/photos").mkdir()
    picture("set/photos/a.png")
    with serving("set"):
        assert not is_table("hf:owner/name/photos")
        assert [path.name for path in local_path("hf:owner/name/photos").parent.iterdir()] == ["photos"]
        assert read_tables("hf:owner/name@main/small")["test"].values("x") == [1]
        for revision in ("refs/convert/parquet", "refs%2Fconvert%2Fparquet"):
            assert read_tables(f"hf:owner/name@{revision}/small")["test"].values("x") == [1]
        for source, cause in {
            "hf:owner/other": "Cannot fetch",
            "hf:owner/name/x": "has no x",
            "hf:name": "OWNER",
            "hf:owner/gated": "is gated",
            "hf:owner/name@typo": "no such revision",
        }.items():
            with pytest.raises(UserError, match=cause):
                local_path(source)
