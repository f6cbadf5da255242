"""The rule that derives a split from the name of a folder, a file or a subset."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, MutableMapping
from pathlib import Path

from accelvision_common.data.files import find_files
from accelvision_common.data.findings import Findings
from accelvision_common.errors import UserError, require

SPELLINGS = {"train": ("train", "training"), "val": ("val", "valid", "validation", "dev"), "test": ("test", "testing")}
SPLIT_OF = {spelling: split for split, spellings in SPELLINGS.items() for spelling in spellings}
UNSPLIT = "unsplit"
"""Samples that name no split. They are trained on."""
TITLES = {"train": "training", "val": "validation", "test": "test", UNSPLIT: "training"}

_HELD_OUT = ("eval", "evaluation", "holdout", "heldout")
_GENERIC = re.compile(
    r"(image|img|picture|photo|frame|mask|label|annotation|annot|ann|instance|keypoint|caption|detection|point"
    r"|file|list|set|dataset|split|subset|part|shard|gt|id)s?|[a-z]|data|default|person|coco|of|jpeg|jpg|png|txt|json|xml"
)


class UnclearSplits(UserError):
    """Data that names no split is beside a named split."""

    def __init__(self, problem: str, advice: str) -> None:
        super().__init__(f"{problem} {advice}")
        self.problem = problem


def words_of(name: str) -> list[str]:
    """The lower-case words and the numbers of a name, divided at punctuation, digits and capitals."""
    joined = re.sub(r"(?i)(h[eo]ld)[-_ ]?out", lambda match: f" {match[1].lower()}out ", name)
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\dA-Za-z_]+", joined)]
    return [
        stem if (stem := re.sub(r"(set|data|annot)$", "", word)) in (*SPLIT_OF, *_HELD_OUT) else word for word in words
    ]


def is_generic(name: str, numbers: bool = True) -> bool:
    """Whether a name has only words such as `images`, `train` or, with `numbers`, `2017`."""
    return all(_GENERIC.fullmatch(word) or word in SPLIT_OF or (numbers and word.isdigit()) for word in words_of(name))


def name_splits(names: Collection[str]) -> dict[str, str]:
    """The split of each of these siblings that names one. A name that says only `default` is training data.

    A split word counts alone or among generic words, as in `TestSet` or `instances_val2017.json`. Among other words
    it counts only if a sibling has the same ones, as `cmu_test.json` does beside `cmu_train.json`, so `dev_board` names
    no split. `eval` and `holdout` are the test split, or validation if a sibling is called `test`.
    """
    parsed = {name: _parse(name) for name in names}
    words_with: dict[tuple[str, ...], set[str | None]] = defaultdict(set)
    for word, rest in parsed.values():
        words_with[rest].add(word)
    has_scored_word = any(word and word != "train" for word, _ in parsed.values())
    # Such as SROIE's task1train beside task1&2_test.
    shared_with_train = {other for word, rest in parsed.values() if word == "train" for other in rest}
    named = {
        name: word
        for name, (word, rest) in parsed.items()
        if word
        and (
            not rest
            or len(words_with[rest]) > 1
            or (word != "train" and shared_with_train.issuperset(rest))
            or (word == "train" and has_scored_word)
        )
    }
    for word in _HELD_OUT[::-1]:
        free = "val" if "test" in named.values() and "val" not in named.values() else "test"
        named = {name: free if split == word else split for name, split in named.items()}
    defaults = [name for name, (word, rest) in parsed.items() if not word and not rest and "default" in words_of(name)]
    return named | dict.fromkeys(defaults if named else (), "train")


def _parse(name: str) -> tuple[str | None, tuple[str, ...]]:
    """The split word of a name, if it has exactly one, and its words that are neither that nor generic."""
    stem, _, suffix = name.removesuffix(".gz").rpartition(".")
    words = words_of(stem if stem and suffix.isalnum() and suffix.lower() not in (*SPLIT_OF, *_HELD_OUT) else name)
    found = {SPLIT_OF.get(word, word) for word in words if word in SPLIT_OF or word in _HELD_OUT}
    if len(found) > 1:
        return None, tuple(words)
    return next(iter(found), None), tuple(word for word in words if not is_generic(word) and word not in _HELD_OUT)


def ends_in_split(path: Path) -> bool:
    """Whether a split word is in the path's last name, or is followed only by generic names, as in test/images."""
    word, _ = next((parsed for parsed in map(_parse, reversed(path.parts)) if any(parsed)), (None, ()))
    return word is not None


def assign_splits(
    paths: Iterable[Path], root: Path, findings: Findings | None = None, *, strict: bool = True
) -> dict[Path, str]:
    """The split (train, val, test or `UNSPLIT`) of each path below `root`, by the topmost name in it that gives one.

    Pass the folders that hold samples, or the files that describe many. One sample's file name gives no split.
    With `strict`, a sibling of a named split that names no split is refused, unless it is plainly the training data.
    """
    below = {path: path.relative_to(root).parts if path.is_relative_to(root) else () for path in paths}
    children: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for parts in below.values():
        for depth in range(len(parts) + 1):
            children[parts[:depth]].add(parts[depth] if depth < len(parts) else ".")
    splits: dict[tuple[str, ...], str] = {(): UNSPLIT}
    for parent in sorted(children, key=len):
        named = name_splits(children[parent]) if splits[parent] == UNSPLIT else {}
        splits |= {(*parent, name): named.get(name, splits[parent]) for name in children[parent]}
        if named and strict:
            _refuse_other_siblings(root.joinpath(*parent), children[parent], named)
        if findings is not None:
            findings.readings |= {"/".join((*parent, name)): f"{TITLES[named[name]]} data" for name in sorted(named)}
    return {path: splits[parts] for path, parts in below.items()}


def _refuse_other_siblings(folder: Path, names: Collection[str], named: Mapping[str, str]) -> None:
    others = sorted(set(names) - set(named))
    if "train" not in named.values():  # such as images/ beside test/, or street/ beside street_test/
        others = [name for name in others if _parse(name)[1] not in {(), *(_parse(split)[1] for split in named)}]
    flags = {"--data": "train", "--val-data": "val", "--test-data": "test"}
    values = {
        flag: [str(folder / name) for name in sorted(named) if named[name] == split] for flag, split in flags.items()
    }
    listed = ", ".join("its own files" if name == "." else name for name in others[:5])
    command = " ".join(f"{flag} {shlex.join(paths) or 'PATH'}" for flag, paths in values.items())
    if others:
        raise UnclearSplits(
            f"{folder} has named splits ({', '.join(sorted(named)[:5])}), and also data that names no split: {listed}.",
            f"Say what each is for with --data (which takes several), --val-data and --test-data, as in:\n  {command}",
        )


def subset_splits(names: Collection[str], source: Path | str, readings: MutableMapping[str, str]) -> dict[str, str]:
    """The split of each subset that is named inside a file. A subset that names none beside a split is refused."""
    named = name_splits(names)
    others = sorted(set(names) - set(named))
    require(
        not (named and others),
        f"{source} has named splits ({', '.join(sorted(named))}), and also {', '.join(others[:5])}, which names none. "
        "Rename it to train, val or test, or export each subset alone for --data, --val-data and --test-data.",
    )
    readings.update({f"subset {name}": f"{TITLES[split]} data" for name, split in sorted(named.items())})
    return {name: named.get(name, UNSPLIT) for name in names}


def split_folders(root: Path) -> dict[str, Path]:
    """The sub-folders with images that are named after a split. Others with images beside them are refused."""
    folders = {root / file.relative_to(root).parts[0] for file in find_files(root) if file.parent != root}
    found: dict[str, Path] = {}
    for folder, split in sorted(assign_splits(folders, root).items()):
        other = found.setdefault(split, folder)
        require(other == folder or split == UNSPLIT, f"{other} and {folder} are one split. Name them with --data.")
    return {} if set(found) == {UNSPLIT} else found


def to_score(splits: Mapping[str, object]) -> str:
    """The split that `evaluate` and --test-data take from a source that has several."""
    return next(name for name in ("test", "val", UNSPLIT, "train") if name in splits)


def to_validate(splits: Mapping[str, object]) -> str:
    """The split that --val-data takes from a source that has several."""
    return next(name for name in ("val", UNSPLIT, "test", "train") if name in splits)
