"""Groups, the choice of validation samples, and what counts as trained on."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from accelvision_common.data.files import find_images
from accelvision_common.data.splits.frames import find_frames
from accelvision_common.data.splits.groups import Groups, provenance_of, trained_on
from accelvision_common.data.splits.holdout import HoldOutSize, hold_out
from accelvision_common.data.splits.index import SampleIndex
from accelvision_common.storage.provenance import Provenance


def index(paths, contents=None, strata=None, **columns):
    """Samples whose content is their path, unless it is given."""
    paths = [f"{path}.png" for path in paths]
    digests = [hashlib.sha256(str(content).encode()).hexdigest() for content in contents or paths]
    strata = np.array(strata or [0] * len(paths))
    return SampleIndex(ids=paths, names=paths, locations=paths, paths=paths, digests=digests, strata=strata, **columns)


def clips(lengths, name="clip{}", start=0, salt="", **columns):
    videos = [name.format(number) for number, length in enumerate(lengths) for _ in range(length)]
    frames = np.concatenate([np.arange(start, start + length) for length in lengths])
    paths = [f"{video}_{frame}" for video, frame in zip(videos, frames, strict=True)]
    return index(paths, [path + salt for path in paths], videos=videos, frames=frames, **columns)


def held(samples, fraction=0.1, seed=0, pattern=None, parent=None):
    return hold_out(Groups.of(samples, [pattern]), HoldOutSize(fraction=fraction, most=200), seed, parent)


def rows(mask):
    return set(np.flatnonzero(mask).tolist())


def trained(train, val=(), pattern=None):
    val = index(val) if isinstance(val, list | tuple) else val
    provenance = replace(provenance_of(train, [val], pattern, None), validation=np.unique(val.short_digests))
    return Provenance.parse(provenance.text)


@pytest.mark.parametrize(("count", "fraction", "expected"), [(50, 0.1, 5), (7, 0.3, 2), (3, 0.5, 0), (4000, 0.1, 200)])
def test_the_share_is_held_out(count, fraction, expected):
    assert held(index(range(count)), fraction).sum() == expected


def test_membership_follows_the_seed_and_survives_added_and_renamed_samples():
    before = rows(held(index(range(200))))
    assert len(before & rows(held(index(range(200)), seed=1))) < 8
    assert len(before - rows(held(index(range(201))))) <= 1
    renamed = index([f"x{row}" for row in range(200)], [f"{row}.png" for row in range(200)])
    assert rows(held(renamed)) == before


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 40), st.integers(-1, 2)), min_size=1), st.floats(0, 0.9))
def test_no_copy_or_group_is_on_both_sides_and_every_stratum_is_still_trained_on(samples, fraction):
    groups, contents, strata = map(np.array, zip(*samples, strict=True))
    mask = held(index(range(len(samples)), list(contents), list(strata), groups=groups.astype(str)), fraction)
    assert set(contents[mask]).isdisjoint(contents[~mask])
    assert set(groups[mask]).isdisjoint(groups[~mask])
    assert set(strata[~mask]) - {-1} == set(strata) - {-1}


def test_each_stratum_gives_its_share():
    mask = held(index(range(120), strata=[0] * 80 + [1] * 40, groups=[str(row // 4) for row in range(120)]), 0.2)
    assert (mask[:80].sum(), mask[80:].sum()) == (16, 8)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("scan{group}_jpg.rf.{row:032x}", None), ("{group}{twin}", None), ("patient{group}/{row}", r"patient(\d+)")],
)
def test_versions_twins_and_named_groups_stay_together(name, pattern):
    samples = index([name.format(group=row // 2, row=row, twin="_mirror" * (row % 2)) for row in range(60)])
    for seed in range(3):
        mask = held(samples, seed=seed, pattern=pattern)
        assert mask.sum() == 6
        assert mask[::2].tolist() == mask[1::2].tolist()


def test_of_few_long_videos_the_shortest_validates():
    assert rows(held(clips([30, 25, 30]), 0.05)) == set(range(30, 55))


def test_a_single_video_gives_its_end():
    assert rows(held(clips([50]))) == set(range(45, 50))


def test_a_stretch_moves_to_where_the_foreground_is():
    labels = [{"soil", "weed"} if row < 30 else {"soil"} for row in range(50)]
    assert rows(held(clips([50], labels=labels))) == set(range(25, 30))


def test_simultaneous_frames_are_held_out_together():
    samples = index(range(80), videos=["take"] * 80, frames=np.tile(np.arange(40), 2))
    assert rows(held(samples)) == {*range(36, 40), *range(76, 80)}


@pytest.mark.parametrize("seed", range(10))
def test_a_class_keeps_its_only_image_and_a_rare_one_is_validated(seed):
    labels = [{"background", *["only"] * (row == 0), *["rare"] * (row in (1, 2, 3))} for row in range(20)]
    mask = held(index(range(20), labels=labels), seed=seed)
    assert (mask.sum(), mask[0], mask[1:4].sum()) == (2, False, 1)


def test_what_the_parent_trained_on_is_never_held_out():
    first = rows(held(index(range(100))))
    parent = trained(index(sorted(set(range(100)) - first)), sorted(first))
    for seed in range(3):
        second = rows(held(index(range(150)), seed=seed, parent=parent))
        assert (len(second), {row for row in second if row < 100}) == (15, first)


def test_new_data_is_not_all_held_out_where_the_parent_had_no_validation():
    parent = trained(index(range(100)))
    assert [held(index(range(count)), parent=parent).sum() for count in (100, 102, 110)] == [0, 0, 1]


def test_the_only_new_video_is_not_held_out_whole():
    assert rows(held(clips([80, 40]), parent=trained(clips([80])))) == set(range(116, 120))


def test_a_model_knows_other_samples_of_its_groups():
    provenance = trained(index([f"a_jpg.rf.{1:032x}", "patient1/x"]), pattern=r"patient(\d)")
    others = index([f"valid/a_jpg.rf.{2:032x}", f"b_jpg.rf.{3:032x}", "patient1/y", "patient2/x"])
    assert trained_on(others, provenance).tolist() == [True, False, True, False]


def test_a_model_knows_later_frames_of_its_videos_but_not_their_namesakes():
    provenance = trained(clips([5, 5]))
    assert trained_on(clips([3, 3, 3], start=10), provenance).tolist() == [True] * 6 + [False] * 3
    assert not trained_on(clips([5, 5], salt="another video"), provenance).any()
    assert not trained_on(clips([3], "images/frame_#", start=10), trained(clips([5], "images/frame_#"))).any()


def test_the_held_out_end_of_a_video_is_not_trained_on():
    provenance = trained(clips([45]), clips([5], start=45))
    assert rows(~trained_on(clips([50]), provenance)) == set(range(45, 50))


def videos_of(names, scenes):
    """Each image shows its scene, with a little noise."""
    for row, (name, scene) in enumerate(zip(names, scenes, strict=True)):
        cells = np.random.default_rng(scene).uniform(0, 240, (4, 4)) + np.random.default_rng(row).uniform(0, 9, (4, 4))
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(cells.astype(np.uint8)).resize((16, 16)).save(Path("data", name))
    files = find_images(Path("data"))
    videos, frames = find_frames([file.name for file in files], [file.facts() for file in files])
    return len(set(videos) - {""}), videos.count(""), int(frames.max())


@pytest.mark.parametrize(
    ("name", "is_alike", "expected"),
    [
        ("drive{clip}_frame_{frame:04d}.png", False, (3, 0, 3)),
        ("video{clip}/{frame}.png", False, (3, 0, 3)),
        ("frame_{frame}_cam{clip}.png", False, (3, 0, 3)),
        ("walk{clip}_mp4-{frame}_jpg.rf.0123456789abcdef0123456789abcdef.png", False, (3, 0, 3)),
        ("00{clip}TP_{frame:06d}.png", True, (3, 0, 3)),
        ("take{clip}_{frame:06d}_leftImg8bit.png", True, (3, 0, 3)),
        ("run{clip}/frame_{frame}_169900000{frame}.png", False, (3, 0, 3)),
        ("video{clip}{frame}_frame7.png", False, (0, 12, 0)),
        ("IMG_{clip}{frame}.png", False, (0, 12, 0)),
    ],
)
def test_frames_are_recognised_by_their_names_or_their_content(name, is_alike, expected):
    names = [name.format(clip=row // 4, frame=row % 4) for row in range(12)]
    assert videos_of(names, [row // 4 if is_alike else row for row in range(12)]) == expected


@pytest.mark.parametrize("drifts", [False, True])
def test_still_images_of_one_kind_are_no_video_beside_other_kinds(drifts):
    random = np.random.default_rng(0)
    for kind, brightness in {"forms": 210, "roads": 130, "night": 50}.items():
        Path("data", kind).mkdir(parents=True)
        changes = random.uniform(-12, 12, (20, 8, 8))
        for row, cells in enumerate(brightness + (changes.cumsum(axis=0) if drifts else changes)):
            Image.fromarray(cells.clip(0, 255).astype(np.uint8)).save(f"data/{kind}/{row}.png")
    assert videos_of([], [])[:2] == ((3, 0) if drifts else (0, 60))


def test_there_is_no_validation_without_foreground():
    labels = [{"background", *["crack"] * (row == 0)} for row in range(20)]
    assert not held(index(range(20), labels=labels)).any()
