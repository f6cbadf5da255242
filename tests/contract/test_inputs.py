"""The same data gives the same run in every format, and a bad file does not affect the others."""

import re
import shutil
from pathlib import Path

import datasets
import pytest
from PIL import Image

from tests.hub import connections_only_to, serving
from tests.support import refused, rows


@pytest.fixture(scope="session")
def parquet(subject, tmp_path_factory):
    file = tmp_path_factory.mktemp("table") / "all.parquet"
    subject.main(["check", *subject.flags, "--output", file])
    return file


def assert_starts_alike(subject, unbroken, *arguments):
    assert rows(subject.train("run", *arguments, "--stop-after", 3)) == rows(unbroken)[:3]


def test_parquet_trains_as_its_folder_does_without_the_network(subject, unbroken, parquet):
    with connections_only_to() as attempts:
        assert_starts_alike(subject, unbroken, "--data", parquet)
    assert not attempts


@pytest.mark.slow
def test_a_saved_data_set_with_other_column_names(subject, unbroken, parquet):
    table = datasets.Dataset.from_parquet(str(parquet))
    table.rename_columns({name: f"my {name}" for name in table.column_names}).save_to_disk("saved")
    assert_starts_alike(subject, unbroken, "--data", "saved", "--columns", *(f"{n}=my {n}" for n in table.column_names))


@pytest.mark.slow
def test_a_data_set_on_the_hub(subject, unbroken, parquet):
    with serving(parquet.parent):
        assert_starts_alike(subject, unbroken, "--data", "hf:owner/name")


def test_a_model_on_the_hub(subject, unbroken, capsys):
    subject.main(["evaluate", "--model", unbroken, "--data", subject.data])
    local = capsys.readouterr().out
    with serving(unbroken):
        subject.main(["evaluate", "--model", "hf:owner/name", "--data", subject.data])
    assert capsys.readouterr().out == local
    assert not list(Path("hub-cache").rglob("checkpoints"))


def test_a_mistyped_path_is_not_taken_for_a_hub_id(subject, capsys):
    with connections_only_to() as attempts:
        assert "does not exist" in refused(subject.main, subject.command("run", "--data", "owner/name"), capsys)
    assert not attempts


def test_a_second_check_decodes_nothing(subject, unbroken, monkeypatch):
    monkeypatch.setattr(Image, "open", lambda *_, **__: pytest.fail("an image was decoded"))
    subject.main(["check", *subject.flags])


def test_in_predict_a_bad_file_is_named_and_costs_no_other(subject, unbroken, capsys):
    candidates = [subject.inputs] if subject.inputs.is_file() else sorted(subject.inputs.iterdir())
    good = next(path for path in candidates if path.suffix in (".png", ".jpg", ".npz", ".json", ".csv"))
    folder = Path("in [1]", "вложенная")
    folder.mkdir(parents=True)
    shutil.copy(good, folder / f"a.b c{good.suffix.upper()}")
    (folder / f"bad{good.suffix}").write_bytes(good.read_bytes()[:60])
    (folder / f"._litter{good.suffix}").touch()
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(SystemExit) as stop:
        subject.main(["predict", "--model", unbroken, "--input", folder.parent, "--output", "out"])
    said = capsys.readouterr().err
    assert (stop.value.code, f"bad{good.suffix}" in said, "litter" in said) == (1, True, False)
    written = [path.name for path in Path("out", folder.name).iterdir()]
    assert written
    assert all("a.b c" in name for name in written)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_check_shows_the_images_sizes(subject, capsys):
    subject.main(["check", *subject.flags])
    shown = re.search(
        r"image sizes +(all \d+ x \d+|\d+ x \d+ to \d+ x \d+, median \d+ x \d+)\n", capsys.readouterr().out
    )
    assert bool(shown) == (subject.name != "c3dpo")
