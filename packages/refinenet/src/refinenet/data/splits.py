"""Checking the pairs, and dividing them into each stage's training data, validation and test."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from accelvision_common.console import say
from accelvision_common.data.check import Findings
from accelvision_common.data.images import BadSample
from accelvision_common.data.parquet import Row
from accelvision_common.data.samples import Data, hold_out
from accelvision_common.data.splits import to_score
from refinenet.config import Config, EvaluateArgs
from refinenet.data.classes import scoring_labels, training_labels
from refinenet.data.labels import VOID, Labels
from refinenet.data.masks import Frame, LabelHistogram, read_mask
from refinenet.data.samples import Crops, Loader, WholePictures
from refinenet.data.sources import Pair, Source, find_source
from refinenet.data.transforms import Augmentation
from refinenet.model.encoders import input_statistics

_MOST_HELD_OUT = 500
_MOST_LISTED = 24  # classes in the summary


@dataclass(frozen=True, kw_only=True)
class SegmentationData(Data):
    """`train` is the first of `stages`."""

    stages: Sequence[Crops]
    labels: Labels
    pixels: Sequence[int]
    """The training pixels of each class."""


@dataclass(frozen=True)
class _Facts:
    histogram: LabelHistogram
    image_digest: str
    mask_digest: str


def read_data(config: Config) -> SegmentationData:
    findings = Findings()
    source, stages, val, test = _find(config, findings)
    facts, labels = _survey(config, source, [*chain(*stages), *(val or [])], test, findings)
    pixels = _count_classes(facts, labels, findings)

    stages = [_usable(pairs, pixels, "training", findings) for pairs in stages]
    if val is None:
        stages, val = _held_out(stages, facts, config)
    else:
        val = _usable(val, pixels, "validation", findings)
    train, test = _unique(chain(*stages)), [pair for pair in test if pair in pixels]
    for pairs in (*stages, val):
        findings.remember("split", *(facts[pair].image_digest + facts[pair].mask_digest for pair in pairs))
    findings.remember(repr(labels.colours))
    seen = {facts[pair].image_digest for pair in train}
    for name, pairs in {"train": train, "validation": val, "test": test}.items():
        if pairs:
            findings.counts[name] = f"{len(pairs):,} pictures"
        if name != "train":
            findings.note_repeats(seen, (facts[pair].image_digest for pair in pairs), f"{name} pictures")
    totals = _class_balance([pixels[pair] for pair in train], labels, findings)

    load, (mean, _) = Loader(labels), input_statistics(config.encoder)
    crops = [Crops(pixels, pairs, load, Augmentation.of(config, index, mean)) for index, pairs in enumerate(stages)]
    return SegmentationData(
        train=crops[0],
        stages=crops,
        val=WholePictures(val, load) if val else None,
        test=WholePictures(test, load) if test else None,
        labels=labels,
        pixels=totals,
        findings=findings,
    )


def read_scored_split(args: EvaluateArgs, stored: Labels) -> tuple[WholePictures, Labels]:
    findings = Findings()
    splits = find_source(args.data, args.root, args.columns, findings).splits
    name, _ = to_score(splits)
    facts = _inspect(splits[name], findings)
    labels = scoring_labels(args, stored, [one.histogram for one in facts.values()])
    pairs = _usable(splits[name], _count_classes(facts, labels, findings), "scored", findings)
    findings.raise_on_errors(args.skip_bad, Config.task)
    say(f"Scoring {len(pairs):,} pictures" + (f" of the {name} split" if len(splits) > 1 else ""))
    return WholePictures(pairs, Loader(labels)), labels


def table_rows(config: Config) -> Iterator[Row]:
    """The usable pairs, with their masks as stored. All stages' data makes one training split."""
    findings = Findings()
    source, stages, val, test = _find(config, findings)
    splits = {"train": _unique(chain(*stages)), "val": val or [], "test": test}
    usable = _count_classes(*_survey(config, source, splits["train"] + splits["val"], test, findings), findings)
    for split, pairs in splits.items():
        for pair in filter(usable.__contains__, pairs):
            yield {"split": split, "name": pair.image.name, "image": pair.image, "mask": pair.mask}


def _find(config: Config, findings: Findings) -> tuple[Source, list[list[Pair]], list[Pair] | None, list[Pair]]:
    """What --data is, and the pairs of each stage, of validation if there are any, and of test."""
    assert config.data is not None
    each = config.stages.each
    main = (config.data, each("root")[0])
    places = [(data or config.data, root) for data, root in zip(each("data"), each("root"), strict=True)]
    val_place = (config.val_data, config.val_root) if config.val_data else main
    distinct = dict.fromkeys([main, *places, val_place])
    sources = {(data, root): find_source(data, root, config.columns, findings) for data, root in distinct}
    stages = [
        sources[place].subsets.get(subset) or sources[place].splits.get("train", [])
        for place, subset in zip(places, each("subset"), strict=True)
    ]
    offered = sources[val_place].splits
    names = ("val", "test", "train") if config.val_data else ("val",)
    val = next((offered[name] for name in names if name in offered), None)
    test = sources[main].splits.get("test", [])
    return sources[main], stages, val, [] if test == val else test


def _survey(
    config: Config, source: Source, pairs: Sequence[Pair], test: Sequence[Pair], findings: Findings
) -> tuple[dict[Pair, _Facts], Labels]:
    """What each readable pair holds, and the classes, in which the test split has no say."""
    facts = _inspect([*pairs, *test], findings)
    masks = [facts[pair].histogram for pair in _unique(pairs) if pair in facts]
    return facts, training_labels(config, source, masks, findings)


def _unique(pairs: Iterable[Pair]) -> list[Pair]:
    return list(dict.fromkeys(pairs))


def _inspect(pairs: Iterable[Pair], findings: Findings) -> dict[Pair, _Facts]:
    def inspect(pair: Pair) -> _Facts:
        (size, orientation), image_digest = pair.image.examine("frame", lambda: Frame.of(pair.image.open()))
        frame = Frame(tuple(size), orientation)

        def count() -> tuple[list[tuple[int, int]], bool]:
            histogram = read_mask(pair.mask, frame).histogram()
            return list(histogram.pixels.items()), histogram.is_rgb

        (pixels, is_rgb), mask_digest = pair.mask.examine(f"census in {frame}", count)
        return _Facts(LabelHistogram(pair.mask.location, dict(pixels), is_rgb), image_digest, mask_digest)

    return dict(findings.inspect(_unique(pairs), inspect, "pictures and masks"))


def _count_classes(facts: Mapping[Pair, _Facts], labels: Labels, findings: Findings) -> dict[Pair, Counter[int]]:
    """The pixels of each class, for the pairs whose labels are all in range."""
    pixels = {}
    for pair, one in facts.items():
        try:
            pixels[pair] = one.histogram.class_pixels(labels)
        except BadSample as error:
            findings.errors.append(str(error))
            continue
        if stray := one.histogram.stray(labels).total():
            findings.warnings.append(f"{pair.mask.location}: {stray:,} pixels of no class's colour are left out")
        if pixels[pair].keys() == {VOID}:
            findings.warnings.append(f"{pair.mask.location}: has no labelled pixel")
    return pixels


def _usable(pairs: Sequence[Pair], pixels: Mapping[Pair, Counter[int]], split: str, findings: Findings) -> list[Pair]:
    usable = [pair for pair in pairs if pair in pixels]
    if not any(pixels[pair].keys() - {VOID} for pair in usable):
        raise findings.unusable(f"The {split} data has no usable picture with a labelled pixel.")
    return usable


def _held_out(
    stages: list[list[Pair]], facts: Mapping[Pair, _Facts], config: Config
) -> tuple[list[list[Pair]], list[Pair]]:
    """Validation comes from the last stage, and its pictures leave every stage, also where they are copies."""
    last = list({facts[pair].image_digest: pair for pair in stages[-1]}.values())
    val = [last[index] for index in hold_out(len(last), config.val_fraction, config.seed, _MOST_HELD_OUT)[1]]
    held = {facts[pair].image_digest for pair in val}
    rest = [[pair for pair in pairs if facts[pair].image_digest not in held] for pairs in stages]
    return (rest, val) if all(rest) else (stages, [])


def _class_balance(pixels: Sequence[Counter[int]], labels: Labels, findings: Findings) -> list[int]:
    totals: Counter[int] = Counter()
    for counts in pixels:
        totals.update(counts)
    present = sorted(totals.keys() - {VOID})
    if len(present) < 2:
        raise findings.unusable(
            f"Apart from the ignored label {labels.ignore}, the training masks hold fewer than two classes, so a "
            "model would score perfectly and learn nothing. See --ignore-label and --label-map."
        )
    shares = [f"{labels.names[label]} {totals[label] / totals.total():.1%}" for label in present[:_MOST_LISTED]]
    more = ["..."] if len(present) > _MOST_LISTED else []
    findings.counts["classes"] = f"{labels.count}: {', '.join(shares + more)}"
    findings.counts["not labelled"] = f"{totals[VOID] / totals.total():.1%} of the training pixels"
    if absent := [name for label, name in enumerate(labels.names) if label not in totals and label != labels.ignore]:
        rest = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
        findings.warnings.append(f"no training pixel has the class {', '.join(absent[:5])}{rest}")
    return [totals[label] for label in range(labels.count)]
