"""A setting that is added later changes no stored run or model."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from accelvision_common.cli.parsing import parse_config
from accelvision_common.config import FREE
from accelvision_common.errors import UserError
from accelvision_common.migrations import migrate, since
from accelvision_common.storage import formats
from accelvision_common.storage.config_file import StoredConfig
from accelvision_common.storage.model_file import ModelFile, write_model
from accelvision_common.storage.stored_model import BaseStoredModel
from tests.common import toy
from tests.support import results


@dataclass(frozen=True, kw_only=True)
class Later(toy.Config):
    holdout: str = field(default="groups", metadata=since(2, before="files"))
    prefetch: int = field(default=4, metadata=FREE | since(2, before=0))


LATER = {name: Later(**vars(preset), holdout="clips") for name, preset in toy.PRESETS.items()}


def parse(*arguments):
    return parse_config(LATER, arguments, {}, "toy", "")


@pytest.fixture
def old_run(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(formats._VERSIONS, "config", 1)
        toy.run("old", "--stop-after", 4)


@pytest.mark.usefixtures("old_run")
def test_a_run_its_forks_and_its_repeats_keep_the_earlier_behaviour():
    assert parse("--output", "old").holdout == "files"
    assert parse("--output", "new", "--resume-from", "old/checkpoints/step-0000004").holdout == "files"
    assert parse("--output", "new", "--config", "old/config.yaml").holdout == "files"
    assert parse("--output", "old", "--restart").holdout == "clips"
    assert parse("--output", "old", "--prefetch", "2").prefetch == 2
    with pytest.raises(UserError, match="--holdout was files, and is now groups"):
        parse("--output", "old", "--holdout", "groups")


@pytest.mark.usefixtures("old_run")
def test_the_script_that_started_a_run_resumes_it_every_time():
    config = replace(LATER["demo"], preset="demo", output=Path("old"))
    for stop in (6, None):
        toy.train(replace(config, stop_after=stop))
        assert results("old")["step"] == (stop or 10)
        assert StoredConfig.read(Path("old/config.yaml"), Later).config.holdout == "files"


def test_a_file_without_a_format_is_the_users_own():
    Path("mine.yaml").write_text("lr: 0.5\n")
    assert parse("--config", "mine.yaml").holdout == "clips"


@dataclass(frozen=True)
class Layer:
    width: int = 1
    groups: int = field(default=8, metadata=since(2, before=lambda stored: stored["width"]))


@dataclass(frozen=True)
class Spec:
    first: Layer = Layer()
    rest: tuple[Layer, ...] = ()
    head: Layer | None = None
    tail: Layer = field(default=Layer(), metadata=since(2, before=Layer(5, 5)))


class StoredSpec(BaseStoredModel[Spec]):
    task, spec_type = "toy", Spec


def test_a_models_settings_are_migrated_at_every_depth():
    settings = {"first": {"width": 2}, "rest": [{"width": 3}], "head": {"width": 4}}
    write_model(Path("old.safetensors"), ModelFile("toy", settings, {}, format=1))
    assert StoredSpec.read("old.safetensors").spec == Spec(Layer(2, 2), (Layer(3, 3),), Layer(4, 4), Layer(5, 5))
    assert migrate(Spec, settings, 2) == settings
