"""Checking the pictures, and dividing them into training, validation and test."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from accelvision_common.console import say
from accelvision_common.data.check import Findings
from accelvision_common.data.images import PictureFacts
from accelvision_common.data.parquet import Row
from accelvision_common.data.samples import Data, hold_out
from accelvision_common.data.splits import to_score, to_validate
from accelvision_common.errors import require
from cyclegan.config import Config, EvaluateArgs
from cyclegan.data.samples import ScoredPairs, TrainingPairs
from cyclegan.data.sources import Domains, Photo, find_splits
from cyclegan.data.transforms import Preprocess
from cyclegan.model.spec import ModelSpec

_LEAST_SCORED = 2  # pictures of each domain, which KID and FID need
_MOST_HELD_OUT = 200


def read_data(config: Config) -> Data:
    assert config.data is not None
    swap, findings = config.direction == "BtoA", Findings()
    found = find_splits(config.data, config.columns, config.layout, swap)
    train = found.get("train") or found.get("unsplit")
    if train is None:
        raise findings.unusable(f"{config.data} has no training pictures: it needs trainA and trainB.")
    val = found.get("val")
    if config.val_data is not None:
        others = find_splits(config.val_data, config.columns, config.layout, swap)
        val = to_validate(others)

    first = slice(config.max_samples)
    train, seen = _checked(replace(train, a=train.a[first], b=train.b[first]), "train", findings, least=1)
    findings.remember(*seen)
    if val is None:
        train, val = _held_out(train, config)
    else:
        val, digests = _checked(val, "validation", findings, _LEAST_SCORED)
        findings.remember(*digests)
        findings.note_repeats(seen, digests, "validation pictures")
    test = None
    if "test" in found and config.val_data != config.data:
        test, digests = _checked(found["test"], "test", findings, least=0)
        findings.note_repeats(seen, digests, "test pictures")
        if min(len(test.a), len(test.b)) < _LEAST_SCORED:
            findings.warnings.append(f"the test split has under {_LEAST_SCORED} pictures of a domain: it is not scored")
            test = None

    splits = {"train": train, "validation": val, "test": test}
    findings.counts |= {name: _describe(domains) for name, domains in splits.items() if domains}
    channels, preprocess = (config.channels_a, config.channels_b), Preprocess.of(config)
    return Data(
        train=TrainingPairs(train, channels, preprocess, config.shuffle),
        val=ScoredPairs(val, channels, preprocess) if val else None,
        test=ScoredPairs(test, channels) if test else None,
        findings=findings,
    )


def read_scored_split(args: EvaluateArgs, spec: ModelSpec) -> ScoredPairs:
    findings = Findings()
    splits = find_splits(args.data, args.columns, args.layout, spec.swapped)
    name, found = to_score(splits)
    domains, _ = _checked(found, name, findings, _LEAST_SCORED)
    findings.raise_on_errors(args.skip_bad, Config.task)
    say(f"Scoring the {name} pictures: {_describe(domains)}")
    return ScoredPairs(domains, (spec.channels_a, spec.channels_b))


def table_rows(config: Config) -> Iterator[Row]:
    """The usable pictures of --data, as a table that gives the same samples."""
    assert config.data is not None
    splits = find_splits(config.data, config.columns, config.layout, swap=False)
    require(
        len({found.aligned for found in splits.values()}) == 1, "One table cannot hold both layouts: pass --layout."
    )
    for name, found in splits.items():
        domains, _ = _checked(found, name, Findings(), least=0)
        split = "train" if name == "unsplit" else name
        for side, photos in {"A": domains.a, "B": () if domains.aligned else domains.b}.items():
            for photo in photos:
                picture = {"pair": photo.file} if domains.aligned else {"image": photo.file, "domain": side}
                yield {"split": split, "name": photo.file.name, **picture}


def _checked(domains: Domains, split: str, findings: Findings, least: int) -> tuple[Domains, list[str]]:
    """The pictures that decode, and the digests of their files."""
    a = dict(findings.inspect(domains.a, Photo.facts, f"{split} A"))
    if domains.aligned:  # the halves of a file stand or fall together
        b = {right: a[left] for left, right in zip(domains.a, domains.b, strict=True) if left in a}
    else:
        b = dict(findings.inspect(domains.b, Photo.facts, f"{split} B"))
    for side, usable in (("A", a), ("B", b)):
        if len(usable) < least:
            raise findings.unusable(
                f"The {split} split has {len(usable)} usable pictures of domain {side}, and needs at least {least}."
            )
    paired = _outline(a) == _outline(b)
    return Domains(list(a), list(b), domains.aligned, paired), [facts.digest for facts in (*a.values(), *b.values())]


def _outline(photos: dict[Photo, PictureFacts]) -> list[tuple[str, tuple[int, int]]]:
    """Two domains are pairs when this agrees: the same sizes, and names that differ at most by _A and _B."""
    stems = (str(PurePosixPath(photo.file.name).with_suffix("")) for photo in photos)
    names = (stem.removesuffix("_A").removesuffix("_B") for stem in stems)
    return [(name, facts.size) for name, facts in zip(names, photos.values(), strict=True)]


def _held_out(domains: Domains, config: Config) -> tuple[Domains, Domains | None]:
    """Domains of equal size are divided alike, so pairs stay together."""
    (train_a, val_a), (train_b, val_b) = (
        [[photos[index] for index in part] for part in _division(len(photos), config)]
        for photos in (domains.a, domains.b)
    )
    if not (val_a and val_b):
        return domains, None
    return replace(domains, a=train_a, b=train_b), replace(domains, a=val_a, b=val_b)


def _division(count: int, config: Config) -> tuple[list[int], list[int]]:
    return hold_out(count, config.val_fraction, config.seed, _MOST_HELD_OUT, _LEAST_SCORED)


def _describe(domains: Domains) -> str:
    if domains.paired:
        return f"{len(domains.a):,} pairs"
    return f"{len(domains.a):,} of A and {len(domains.b):,} of B"
