"""Parses the names of points: their side of the body, and which human joints they are."""

import re
from collections.abc import Sequence

from c3dpo.skeletons.known import STANDING

_SIDES = {"left": "left", "l": "left", "right": "right", "r": "right"}
_PARTS = {joint.removeprefix("left_").replace("_", ""): joint.removeprefix("left_") for joint in STANDING}
_ALIASES = {
    **dict.fromkeys(("root", "hip", "hips", "midhip"), "pelvis"),
    **dict.fromkeys(("headtop", "tophead"), "head"),
    **dict.fromkeys(("neckbase", "upperneck"), "neck"),
}
_SIDED_ALIASES = {"foot": "ankle", "footindex": "big_toe"}
_BODY = {f"{side}_{part}" for side in ("left", "right") for part in ("shoulder", "hip", "knee", "ankle")}


def side_and_part(name: str) -> tuple[str, str]:
    """`left` and `bigtoe` from left_big_toe, LBigToe, bigtoe.L, leftbigtoe and the like. The side may be empty."""
    spaced = re.sub(r"(?i:^(left|right)|(left|right)$)|^[LR](?=knee)", r" \g<0> ", name)  # Halpe writes Rknee
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", spaced)]
    side = next((_SIDES[word] for word in words if word in _SIDES), "")
    return side, "".join(word for word in words if word not in _SIDES)


def opposites(names: Sequence[str]) -> tuple[int, ...]:
    """Each point's counterpart on the other side, or itself. Empty if no point has a side, or one is unpaired."""
    keys = [side_and_part(name) for name in names]
    twins = [({"left": "right", "right": "left", "": ""}[side], part) for side, part in keys]
    if twins == keys or set(twins) != set(keys) or len(set(keys)) < len(keys):
        return ()
    return tuple(keys.index(twin) for twin in twins)


def human_joints(names: Sequence[str]) -> tuple[str, ...]:
    """The standard names from `skeletons.known`. Empty unless all the names are known and make up a body."""
    joints = []
    for side, part in map(side_and_part, names):
        part = (_SIDED_ALIASES if side else _ALIASES).get(part) or _PARTS.get(part, part)
        joints.append(f"{side}_{part}" if side else part)
    if len(joints) == 25 and "pelvis" in joints and "thorax" not in joints:  # BODY_25, as OpenPose names it
        joints = ["thorax" if joint == "neck" else joint for joint in joints]
    return tuple(joints) if _BODY <= set(joints) <= set(STANDING) and len(set(joints)) == len(joints) else ()


def first_conflict(ours: Sequence[str], theirs: Sequence[str]) -> int | None:
    """The first slot at which two orders of joints differ, if most of the joints that they share are elsewhere.

    Sides are not compared: data sets of one skeleton disagree on which leg comes first.
    """
    our_parts, their_parts = ([side_and_part(name)[1] for name in names] for names in (ours, theirs))
    shared = [slot for slot, part in enumerate(our_parts) if part in their_parts]
    misplaced = [slot for slot in shared if our_parts[slot] != their_parts[slot]]
    return misplaced[0] if len(misplaced) > max(len(shared) / 2, 3) else None
