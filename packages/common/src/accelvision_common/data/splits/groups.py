"""Finds the samples that belong together, and the samples that a model has already been trained on.

Copies, Roboflow's versions of an image, mirrored twins, a task's own groups and the matches of --group-by are never
divided between splits. Neither is a video, unless there are too few videos to hold one out.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from accelvision_common.data.splits.index import Mask, Names, Rows, SampleIndex, numbered, scrambled
from accelvision_common.data.splits.names import is_generic
from accelvision_common.storage.provenance import DIGEST_BYTES, Digests, Provenance

_ROBOFLOW = re.compile(r"([^/]+)\.rf\.\w{20,}\.\w+$")
_MIRROR = re.compile(r"(_mirror)?\.\w+$")


def roboflow_original(path: str) -> str:
    """The name that Roboflow's augmented versions of an image share, or an empty string."""
    return match[1] if ".rf." in path and (match := _ROBOFLOW.search(path)) else ""


def matches(paths: Names, pattern: str) -> Digests:
    """The digest of what --group-by captures in each path, or 0 where it does not match."""
    search = re.compile(pattern).search
    return _digests(paths, "group", lambda path: (found := search(path)) and found[min(found.re.groups, 1)])


def _digests(names: Names, kind: str, key: Callable[[str], str | None] = str) -> Digests:
    """The digest of each name's key, or 0 for a name without one."""
    rows = names.tolist() if isinstance(names, np.ndarray) else names
    digests = dict.fromkeys(rows, 0)
    for name in digests:
        if text := key(name):
            digest = hashlib.sha256(f"{kind}/{text}".encode(errors="surrogatepass")).digest()
            digests[name] = int.from_bytes(digest[:DIGEST_BYTES])
    return np.fromiter(map(digests.__getitem__, rows), np.uint64, len(rows))


def video_name(video: str) -> str:
    """What identifies a video in another export. A name such as `frames/frame_#` could be any video's."""
    return next((part for part in reversed(video.split("/")[-2:]) if not is_generic(part, numbers=False)), "")


@dataclass(frozen=True, eq=False)
class Groups:
    """The group number of each sample of a split, counted from 0."""

    index: SampleIndex
    inseparable: Rows
    """Groups that are never divided between splits."""
    whole: Rows
    """Those groups, with the frames of each video joined as well."""
    videos: Digests
    """Each sample's video, or 0."""

    @classmethod
    def of(cls, index: SampleIndex, patterns: Iterable[str | None]) -> Self:
        """`patterns` are values of --group-by."""
        videos = _digests(index.videos, "video") if len(index.videos) else np.zeros(len(index), np.uint64)
        # One black frame must not join two videos, so copies are linked only among still images.
        links = [np.where(videos, 0, index.short_digests + 1), *_portable_keys(index, patterns)]
        if len(index.groups):
            links.append(_digests(index.groups, "own"))
        if any("_mirror." in path for path in set(index.paths)):
            links.append(_digests(index.paths, "twin", lambda path: _MIRROR.sub("", path)))
        return cls(index, _components(links), _components([*links, videos]), videos)


def _portable_keys(index: SampleIndex, patterns: Iterable[str | None]) -> list[Digests]:
    """The columns of group digests that mean the same in any data set."""
    named = [matches(index.paths, pattern) for pattern in patterns if pattern]
    return [_digests(index.paths, "version", roboflow_original), *named]


def _components(links: Sequence[Digests]) -> Rows:
    """Number the sets of rows that are joined by equal, non-zero keys in any column."""
    labels = np.arange(len(links[0]))
    columns = [
        (rows, np.unique(keys[rows], return_inverse=True)[1]) for keys in links if len(rows := keys.nonzero()[0])
    ]
    while True:
        before = labels.copy()
        for rows, keys in columns:
            lowest = np.full(keys.max() + 1, len(labels))
            np.minimum.at(lowest, keys, labels[rows])
            labels[rows] = lowest[keys]
        labels = labels[labels]
        if (labels == before).all():
            return np.unique(labels, return_inverse=True)[1]


def _video_keys(index: SampleIndex) -> tuple[Digests, Digests]:
    """The digest of the name of each sample's video, and of that name with the frame number; 0 where there is none."""
    if not len(index.videos):
        return np.zeros(len(index), np.uint64), np.zeros(len(index), np.uint64)
    names = _digests(index.videos, "video", video_name)
    return names, np.where(names, scrambled(names, index.frames), 0)


def provenance_of(
    train: SampleIndex, scored: Iterable[SampleIndex], pattern: str | None, parent: Provenance | None
) -> Provenance:
    """What a model has been trained on after `train`. A video counts only if no `scored` split has a part of it."""
    parent = parent or Provenance()
    patterns = tuple(dict.fromkeys([*parent.patterns, *filter(None, [pattern])]))
    names, frames = _video_keys(train)
    whole = ~np.isin(names, list(chain(*(np.unique(_video_keys(index)[0]) for index in scored))))
    keys = np.concatenate([*_portable_keys(train, patterns), names[whole], frames[whole]])
    samples = np.union1d(parent.samples, train.short_digests)
    validation = np.setdiff1d(parent.validation, samples)
    return Provenance(samples, np.union1d(parent.groups, keys[keys > 0]), validation, patterns)


def trained_on(index: SampleIndex, provenance: Provenance) -> Mask:
    """Which samples the model was trained on, either themselves or through another sample of their group."""
    groups = Groups.of(index, provenance.patterns)
    copies = np.isin(index.short_digests, provenance.samples)
    keys = _portable_keys(index, provenance.patterns)
    related = copies | np.any([np.isin(column, provenance.groups) for column in keys], axis=0)
    related = np.isin(groups.inseparable, groups.inseparable[related])

    names, frames = _video_keys(index)
    videos = numbered(groups.videos)
    is_mostly_trained = np.bincount(videos, related) > np.bincount(videos) / 2
    # A known frame number with unknown content shows that this is another video of the same name.
    is_other_video = np.bincount(videos, np.isin(frames, provenance.groups) & ~copies) > 0
    is_known = is_mostly_trained[videos] | (np.isin(names, provenance.groups) & ~is_other_video[videos])
    related |= is_known & (groups.videos > 0)
    return copies | (related & ~np.isin(index.short_digests, provenance.validation))
