"""A setting that is added later changes no stored run or model."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from accelvision_common.cli.parsing import parse_config
from accelvision_common.config.settings import FREE
from accelvision_common.errors import UserError
from accelvision_common.storage import formats
from accelvision_common.storage.config_file import StoredConfig
from accelvision_common.storage.migrations import REMOVED
from accelvision_common.storage.model_file import ModelFile, read_model, write_model
from tests.common import toy
from tests.support import results


@dataclass(frozen=True, kw_only=True)
class Later(toy.Config):
    holdout: str = "groups"
    prefetch: int = field(default=4, metadata=FREE)


LATER = {name: Later(**vars(preset), holdout="clips") for name, preset in toy.PRESETS.items()}
TABLES = SimpleNamespace(
    CONFIG={2: {"holdout": "files", "prefetch": 0}},
    MODEL={
        2: {"first.groups": lambda stored: stored["first"]["width"], "head.groups": 1, "tail": {"width": 5}},
        3: {"first.width": REMOVED},
    },
)


def parse(*arguments):
    return parse_config(LATER, arguments, {}, "toy", "")


@pytest.fixture(autouse=True)
def _old_files(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(formats._VERSIONS, "config", 1)
        toy.run("old", "--stop-after", 4)
        patch.setitem(formats._VERSIONS, "model", 1)
        write_model(Path("old.safetensors"), ModelFile("toy", {"first": {"width": 2}, "head": None}, {}))
    monkeypatch.setitem(sys.modules, "toy.migrations", TABLES)


def test_a_run_its_forks_and_its_repeats_keep_the_earlier_behaviour():
    assert parse("--output", "old").holdout == "files"
    assert parse("--output", "new", "--resume-from", "old/checkpoints/step-0000004").holdout == "files"
    assert parse("--output", "new", "--config", "old/config.yaml").holdout == "files"
    assert parse("--output", "old", "--restart").holdout == "clips"
    assert parse("--output", "old", "--prefetch", "2").prefetch == 2
    with pytest.raises(UserError, match="--holdout was files, and is now groups"):
        toy.session.train(parse("--output", "old", "--holdout", "groups"), toy.read_data, toy.Toy, print, LATER["demo"])


def test_the_script_that_started_a_run_resumes_it_every_time():
    config = replace(LATER["demo"], preset="demo", output=Path("old"))
    for stop in (6, None):
        toy.session.train(replace(config, stop_after=stop), toy.read_data, toy.Toy, print, LATER["demo"])
        assert results("old")["step"] == (stop or 10)
        assert StoredConfig.read(Path("old/config.yaml"), Later).config.holdout == "files"


def test_a_file_without_a_format_is_the_users_own():
    Path("mine.yaml").write_text("lr: 0.5\n")
    assert parse("--config", "mine.yaml").holdout == "clips"


def test_a_models_settings_are_migrated_at_every_depth():
    assert read_model("old.safetensors", "toy").settings == {"first": {"groups": 2}, "head": None, "tail": {"width": 5}}
