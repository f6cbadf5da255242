"""Every task follows the same split policy."""

import os
import shutil
import zipfile
from collections import Counter
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

from accelvision_common.data.loading import build_data, table_rows
from accelvision_common.data.parquet import write_parquet
from accelvision_common.data.samples import fixed_keys
from accelvision_common.data.scored import read_scored
from accelvision_common.errors import UserError
from tests.c3dpo.support import write_npz
from tests.contract.subjects import TASKS
from tests.cyclegan.support import write_images
from tests.east.support import write_pages
from tests.face3d.support import write_photos
from tests.refinenet.support import write_pairs
from tests.support import results

SIZES = {"train": 8, "val": 4, "testing": 3}
DATASETS = {
    "cyclegan": "TranslationDataset",
    "refinenet": "SegmentationDataset",
    "east": "TextDataset",
    "c3dpo": "KeypointDataset",
    "face3d": "FaceDataset",
}


def write_split(task, folder, count, seed):
    match task:
        case "cyclegan":
            write_images(folder / "A", count, 2 * seed)
            write_images(folder / "B", count, 2 * seed + 1)
        case "refinenet":
            write_pairs(folder, count, first=10 * seed)
        case "east":
            write_pages(folder, count, seed)
        case "face3d":
            write_photos(folder, count, seed)
        case "c3dpo":
            folder.mkdir(parents=True)
            write_npz(folder / "poses.npz", count, seed)


@pytest.fixture(scope="module", params=TASKS)
def task(request, tmp_path_factory):
    name, root = request.param, tmp_path_factory.mktemp("splits")
    for seed, (split, count) in enumerate(SIZES.items()):
        write_split(name, root / split, count, seed)
    kind = getattr(import_module(f"{name}.data.dataset"), DATASETS[name])
    definition = import_module(f"{name}.definition").TASK
    preset, args = definition.presets["demo"], definition.arguments["evaluate"]
    return SimpleNamespace(name=name, root=root, kind=kind, preset=preset, args=args)


def read(task, data, **settings):
    """The data, and the digests of each split's samples."""
    dataset, digests = task.kind(replace(task.preset, data=data, **settings), "check"), {}
    build = dataset.build

    def spy(splits):
        digests.update({split: list(dataset.index(records).digests) for split, records in splits.items()})
        return build(splits)

    dataset.build = spy
    return build_data(dataset), digests


def copy_with_each_file_thrice(task):
    for copy in "abc":
        for file in (path for path in (task.root / "train").rglob("*") if path.is_file()):
            name = file.relative_to(task.root)
            target = "copies" / name.with_name(f"{name.stem}{copy}{name.suffix}")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
    return "copies"


def test_each_split_is_found_under_any_spelling(task):
    data, _ = read(task, task.root)
    assert (len(data.val), len(data.test)) == (4, 3)
    assert not [line for line in data.findings.warnings if "also" in line or "skipped" in line]


def test_files_that_no_sample_uses_are_counted(task):
    shutil.copytree(task.root, "data")
    for name in ("notes.txt", "settings.yaml", "about.json"):
        Path("data", name).write_text("{}")
    findings = read(task, "data")[0].findings
    assert any(name in str([findings.counts, findings.warnings]) for name in ("about.json", "notes.txt"))


def test_what_chooses_the_model_is_no_test_of_it(task):
    shutil.copytree(task.root / "testing", "elsewhere")
    for val_data in (task.root / "testing", "elsewhere"):
        data, _ = read(task, task.root, val_data=str(val_data))
        assert (len(data.val), data.test) == (3, None)
        assert any("also validation data" in line for line in data.findings.warnings)


def test_a_real_test_split_stays_when_the_data_is_also_the_validation_data(task):
    assert read(task, task.root, val_data=str(task.root))[1] == read(task, task.root)[1]


def test_copies_are_held_out_together(task):
    folder = copy_with_each_file_thrice(task)
    for seed in range(3):
        _, digests = read(task, folder, val_fraction=0.25, seed=seed)
        assert len(digests["train"]) == 3 * len(digests["val"])
        assert set(digests["train"]).isdisjoint(digests["val"])


@pytest.mark.parametrize("task", ["face3d"], indirect=True)
def test_a_folder_of_one_person_is_held_out_whole(task):
    for person in range(10):
        write_photos(Path("people", f"person {person}"), 2, seed=person)
    data, _ = read(task, "people", val_fraction=0.2)
    assert sorted(Counter(name.split("/")[0] for name in data.val.ids).values()) == [2, 2]


@pytest.mark.parametrize("task", ["east"], indirect=True)
def test_the_augmented_versions_of_an_image_are_held_out_together(task):
    for file in write_pages(Path("pages"), 12).iterdir():
        number = int(file.stem.rpartition("_")[2])
        file.rename(file.with_stem(f"scan{number // 3}_jpg.rf.{number:032x}"))
    data, _ = read(task, "pages", val_fraction=0.25)
    assert list(Counter(name.split(".")[0] for name in data.val.ids).values()) == [3]


def test_copies_of_training_samples_are_not_scored_in_a_given_split(task):
    shutil.copytree(task.root / "train", "leaked")
    _, clean = read(task, task.root)
    flags = {"val_data": ("leaked", str(task.root / "val")), "test_data": ("leaked", str(task.root / "testing"))}
    data, digests = read(task, task.root, **flags)
    assert {split: sorted(found) for split, found in digests.items()} == {
        split: sorted(clean[split]) for split in clean
    }
    assert sum(f"leaked{os.sep}" in line for line in data.findings.warnings) == 2


def test_validation_data_that_is_all_trained_on_gives_way_to_a_hold_out(task):
    folder = str(task.root / "train")
    _, digests = read(task, folder, val_data=folder, test_data=folder, val_fraction=0.25)
    assert digests == read(task, folder, val_fraction=0.25)[1]
    assert set(digests) == {"train", "val"}


def test_several_sources_are_joined_and_those_named_after_a_split_are_that_split(task):
    _, whole = read(task, task.root)
    assert read(task, tuple(sorted(map(str, task.root.iterdir()))))[1] == whole
    write_split(task.name, Path("extra"), 4, seed=5)
    _, digests = read(task, (str(task.root), "extra"))
    assert len(digests["train"]) == len(whole["train"]) * 12 / 8
    assert (digests["val"], digests["test"]) == (whole["val"], whole["test"])


@pytest.mark.parametrize("name", ["eval", "holdout", "TestSet"])
def test_held_out_data_beside_a_training_split_is_not_trained_on(task, name):
    shutil.copytree(task.root / "train", "data/train")
    shutil.copytree(task.root / "testing", f"data/{name}")
    data, digests = read(task, "data", val_fraction=0)
    assert digests == {split: read(task, task.root)[1][split] for split in ("train", "test")}
    assert any(name in source and "test" in role for source, role in data.findings.readings.items())


def test_another_sibling_of_a_named_split_is_refused(task):
    shutil.copytree(task.root / "train", "data/train")
    shutil.copytree(task.root / "val", "data/dev_board")
    with pytest.raises(UserError, match=r"(?s)dev_board.*--val-data.*--test-data"):
        read(task, "data")


def test_group_by_holds_out_whole_groups(task):
    for patient in range(5):
        write_split(task.name, Path("data", f"patient{patient}"), 4, seed=patient)
    sources = tuple(map(str, sorted(Path("data").iterdir())))
    data, _ = read(task, sources, group_by=r"patient(\d)", val_fraction=0.2)
    assert (len(data.val), data.resampling["val"].groups.max()) == (4, 0)
    with pytest.raises(UserError, match="--group-by"):
        read(task, sources, group_by=r"subject(\d)")


def test_max_samples_limits_training_and_evaluate_and_ids_name_the_scored_rows(task):
    _, digests = read(task, task.root, max_samples=2)
    domains = 2 if task.name == "cyclegan" else 1
    assert [len(split) / domains for split in digests.values()] == [2, 4, 3]

    data, _ = read(task, task.root)
    spec = getattr(data, "spec", None) or SimpleNamespace(**vars(task.preset) | vars(data), swapped=False)
    if task.name == "cyclegan":
        spec.mapping_a, spec.mapping_b = data.pixel_mappings
    if task.name == "face3d":
        spec.method = task.preset.method

    def scored(**flags):
        return read_scored(task.kind, task.args(model="", data=str(task.root), **flags), spec, task.name, None).scored

    for limit, count in ((None, 3), (2, 2)):
        samples = scored(max_samples=limit)
        assert len(samples) == len(set(samples.ids)) == count
    assert scored().ids == data.test.ids
    if task.name != "c3dpo":  # whose ids are row numbers
        for name, key in zip(data.test.ids, fixed_keys(range(3)), strict=True):
            assert all(part in data.test.describe(key) for part in name.split(" + "))


@pytest.mark.parametrize("wrapper", ["", "export/v1/"])
def test_a_zip_file_is_read_as_its_folder(task, wrapper):
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.writestr("__MACOSX/._litter", "")
        for file in task.root.rglob("*"):
            archive.write(file, wrapper + file.relative_to(task.root).as_posix())
    (packed, digests), (plain, expected) = read(task, "data.zip"), read(task, task.root)
    assert (packed.findings.fingerprint, digests) == (plain.findings.fingerprint, expected)


def test_files_of_an_unknown_type_are_counted(task):
    shutil.copytree(task.root, "data")
    beside = min(path for path in Path("data/train").rglob("*") if path.suffix in (".png", ".npz")).parent
    for name in ("a.cr2", "b.CR2", "Thumbs.db"):
        (beside / name).touch()
    assert any(line.startswith("2 files") and "a.cr2" in line for line in read(task, "data")[0].findings.warnings)


def test_names_that_are_not_utf8_survive_a_table(task):
    shutil.copytree(task.root, "data")
    for file in [path for path in Path("data").rglob("*") if path.is_file()]:
        try:
            file.rename(file.with_stem(file.stem + os.fsdecode(b"\xe9")))
        except OSError:
            pytest.skip("this file system takes only UTF-8 names")
    write_parquet(Path("data.parquet"), table_rows(task.kind, replace(task.preset, data="data")))
    assert read(task, "data.parquet")[0].findings.fingerprint == read(task, "data")[0].findings.fingerprint


def test_a_run_inside_its_data_resumes(subject, monkeypatch):
    monkeypatch.chdir(shutil.copytree(subject.data, "data"))
    subject.train("runs/first", "--data", ".", "--stop-after", 3)
    shutil.copytree("runs/first", "train/kept")
    assert results(subject.train("runs/first", "--data", ".", "--stop-after", 4))["step"] == 4
