"""Checking the pages, and dividing them into training, validation and test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from accelvision_common.console import say
from accelvision_common.data.check import Findings
from accelvision_common.data.images import PixelCache
from accelvision_common.data.parquet import Row
from accelvision_common.data.samples import Data, hold_out
from accelvision_common.data.splits import to_score, to_validate
from east.config import AugmentConfig, Config, EvaluateArgs
from east.data.pages import Page, Source, read_page
from east.data.samples import LabelledInputs, ScoredPages, by_amount_of_text
from east.data.sources import find_splits
from east.geometry import extents
from east.resize import ResizeRule

_MOST_HELD_OUT = 1000
_SCALE_RANGE = (0.1, 4.0)


@dataclass(frozen=True)
class StageData:
    rule: ResizeRule
    train: LabelledInputs
    val: ScoredPages | None


@dataclass(frozen=True, kw_only=True)
class TextData(Data):
    """`train` and `val` are those of the last stage."""

    stages: Sequence[StageData]


def read_data(config: Config) -> TextData:
    assert config.data is not None
    findings = Findings()
    found = find_splits(config.data, config.columns, findings)
    sources = [*found.get("train", ()), *found.get("unsplit", ())]
    if not sources:
        raise findings.unusable(f"{config.data} has no training pictures, only {' and '.join(found)}.")
    train = _checked(sources, "train", findings)
    _require_text(train, "training", findings)

    if config.val_data is not None:
        others = find_splits(config.val_data, config.columns, findings)
        val = _checked(to_validate(others), "validation", findings)
    elif "val" in found:
        val = _checked(found["val"], "validation", findings)
    else:
        train, val = _held_out(train, config)
    if val:
        _require_text(val, "validation", findings)
    has_test = "test" in found and config.val_data != config.data
    test = _checked(found["test"], "test", findings, required=False) if has_test else []

    for page in (*train, *val):
        findings.remember(page.digest, page.quads.round(3).tobytes(), page.ignored.tobytes())
    seen = {page.digest for page in train}
    for name, pages in {"train": train, "validation": val, "test": test}.items():
        if pages:
            findings.counts[name] = _describe(pages)
        if pages is not train:
            findings.note_repeats(seen, (page.digest for page in pages), f"{name} pictures")
    findings.counts["annotations"] = ", ".join(sorted({page.annotation.format for page in train}))

    stages = _stages(train, val, config)
    findings.counts["pictures"] = str(stages[-1].rule) + (" in the last stage" if len(stages) > 1 else "")
    return TextData(
        train=stages[-1].train,
        val=stages[-1].val,
        test=ScoredPages(test) if test else None,
        findings=findings,
        stages=stages,
    )


def read_scored_split(args: EvaluateArgs) -> ScoredPages:
    findings = Findings()
    name, sources = to_score(find_splits(args.data, args.columns, findings))
    pages = _checked(sources, name, findings)
    findings.raise_on_errors(args.skip_bad, Config.task)
    say(f"Scoring {args.data if name == 'unsplit' else f'the {name} split'}: {_describe(pages)}")
    return ScoredPages(pages)


def table_rows(config: Config) -> Iterator[Row]:
    """The usable pictures of --data, as a table that gives the same samples."""
    assert config.data is not None
    found = find_splits(config.data, config.columns, Findings())
    for name in ("train", "unsplit", "val", "test"):
        for page in _checked(found.get(name, ()), name, Findings(), required=False):
            yield {
                "split": "train" if name == "unsplit" else name,
                "name": page.file.name,
                "image": page.file,
                "quads": [outline.points.tolist() for outline in page.annotation.outlines],
                "ignored": [outline.ignored for outline in page.annotation.outlines],
                "upright": page.annotation.upright,
            }


def _checked(sources: Sequence[Source], split: str, findings: Findings, required: bool = True) -> list[Page]:
    pages = [page for _, page in findings.inspect(sources, read_page, split)]
    if required and not pages:
        raise findings.unusable(f"None of the {len(sources)} pictures can be used.")
    oddities = {
        "boxes have no area, and count as don't-care": [page.flat for page in pages],
        "shapes are neither rectangles nor polygons, and are skipped": [p.annotation.other_shapes for p in pages],
    }
    for oddity, counts in oddities.items():
        if any(counts):
            first = pages[np.flatnonzero(counts)[0]].file.location
            findings.warnings.append(f"{sum(counts)} {oddity}; the first is on {first}")
    return pages


def _has_text(pages: Sequence[Page]) -> bool:
    return any(not page.ignored.all() for page in pages)


def _require_text(pages: Sequence[Page], split: str, findings: Findings) -> None:
    if _has_text(pages):
        return
    if marked := sum(len(page.quads) - page.flat for page in pages):
        raise findings.unusable(
            f"All {marked} boxes of the {split} data are marked don't-care (###). Such regions are masked out, so "
            "no text is left to learn or to score. If they are text without a transcription, write any other "
            "word in place of ###."
        )
    raise findings.unusable(f"The {split} data has no text: none of its annotations holds a box with an area.")


def _held_out(pages: Sequence[Page], config: Config) -> tuple[list[Page], list[Page]]:
    """Nothing is held out if that would leave either side without text."""
    division = hold_out(len(pages), config.val_fraction, config.seed, _MOST_HELD_OUT)
    train, val = ([pages[index] for index in part] for part in division)
    return (train, val) if _has_text(train) and _has_text(val) else (list(pages), [])


def _stages(train: Sequence[Page], val: Sequence[Page], config: Config) -> list[StageData]:
    resize, augment, cache = config.resize, config.augment, PixelCache()
    scale = (resize.scale or _scale_for(train, resize.text_height)) if resize.mode == "scale" else 1.0
    epoch = by_amount_of_text(train) if augment.crop else train
    stages = []
    for size in config.stage_sizes:
        rule = ResizeRule(mode=resize.mode, size=size, scale=scale, resampling=resize.resampling)
        plain = LabelledInputs(val, rule, AugmentConfig(crop=augment.crop), config.labels, cache)
        augmented = LabelledInputs(epoch, rule, augment, config.labels, cache)
        stages.append(StageData(rule, augmented, ScoredPages(val, plain) if val else None))
    return stages


def _scale_for(pages: Sequence[Page], text_height: float) -> float:
    heights = np.concatenate([extents(page.quads[~page.ignored])[1] for page in pages])
    return round(float(np.clip(text_height / np.median(heights), *_SCALE_RANGE)), 2)


def _describe(pages: Sequence[Page]) -> str:
    boxes, ignored = sum(len(page.quads) for page in pages), sum(int(page.ignored.sum()) for page in pages)
    return f"{len(pages):,} pictures, {boxes - ignored:,} boxes" + (f" and {ignored:,} don't-care" if ignored else "")
