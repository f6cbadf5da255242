"""Depth from two fixed cameras, in closed form.

From a few fixed views, a factorisation cannot distinguish a rotation from a deformation, and refinement only improves
shapes that are roughly right. But two views give the shape up to the angle between the cameras (Koenderink and van
Doorn), and the true angle is the one at which the bones keep their lengths.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from c3dpo.geometry.alignment import align, standardized
from c3dpo.geometry.bones import has_bones, incidence_matrix, mirrored_bones
from c3dpo.geometry.transforms import masked_mean, radius
from c3dpo.spec import ModelSpec

_ANGLES = range(15, 166, 3)  # degrees
_SAMPLE_SIZE = 200  # frames
_MIN_SHARED = 4  # points
_SPREADING_ROUNDS = 8


def triangulate(shapes: Tensor, seen: Tensor, class_mask: Tensor, pairs: Sequence[Tensor], spec: ModelSpec) -> Tensor:
    """Standardised shapes (S, 3, N), with new depth in the first rows of each pair of tracks (2, F)."""
    result, incidence = shapes.clone(), incidence_matrix(spec.bones, spec.points)
    twins = mirrored_bones(spec.bones, spec.opposites or range(spec.points)).abs()
    measured = torch.zeros_like(seen)
    for pair in pairs:
        own, other = pair[:, (seen[pair[0]] & seen[pair[1]]).sum(1) >= _MIN_SHARED]
        shared = seen[own] & seen[other]
        depth = _depth(shapes[own, :2], shapes[other, :2], shared, incidence, twins)
        result[own, 2:] = _fill_unshared(depth, shapes[own, 2:], shared, incidence)
        result[own] = standardized(result[own], class_mask[own])
        like = _reference_rows(own, other, measured.any(1), class_mask)
        if len(like) and align(result[own], result[like], (shared & measured[like])[:, None] + 1e-6).signs.sum() < 0:
            result[own, 2] *= -1
        measured[own] = shared
    done = measured.any(1)
    if (result[done, 2] * shapes[done, 2]).sum() < 0:  # match the sign of the unpaired samples
        result[done, 2] *= -1
    return result


def _depth(own: Tensor, other: Tensor, shared: Tensor, incidence: Tensor, twins: Tensor) -> Tensor:
    """The depth (F, 1, N) in the first of two views (F, 2, N), up to its sign, for the points that both show."""
    own, other = ((view - masked_mean(view, shared)) * shared[:, None] for view in (own, other))
    stacked = torch.cat([view / radius(view, shared).clamp(min=1e-6) for view in (own, other)], 1)
    normal = torch.linalg.eigh((stacked @ stacked.mT).sum(0)).eigenvectors[:, 0]
    # y runs across the epipolar lines, where both views agree, and x along them.
    (x, y), (other_x, other_y) = _epipolar_coordinates(own, normal[:2]), _epipolar_coordinates(other, -normal[2:])
    other_x = other_x * y.norm(dim=2, keepdim=True) / other_y.norm(dim=2, keepdim=True).clamp(min=1e-6)

    def at(degrees: int, frames: slice = slice(None)) -> Tensor:
        angle = torch.tensor(degrees).deg2rad()
        return torch.div(other_x[frames] - x[frames] * angle.cos(), angle.sin())

    sampled = slice(None, None, len(own) // _SAMPLE_SIZE + 1)
    present = has_bones(shared[sampled], incidence)
    candidates = (torch.cat([own[sampled], at(angle, sampled)], 1) for angle in _ANGLES)
    costs = [_length_variation(shapes @ incidence, present, twins) for shapes in candidates]
    return at(_ANGLES[costs.index(min(costs))])


def _epipolar_coordinates(view: Tensor, normal: Tensor) -> tuple[Tensor, Tensor]:
    a, b = normal / normal.norm().clamp(min=1e-6)
    return b * view[:, :1] - a * view[:, 1:], a * view[:, :1] + b * view[:, 1:]


def _length_variation(bones: Tensor, present: Tensor, twins: Tensor) -> float:
    """How much bones (F, 3, E) deviate from one set of proportions that is the same on both sides."""
    lengths = bones.norm(dim=1) * present
    usual = lengths.sum(0) / present.sum(0).clamp(min=1)
    opposite = usual @ twins
    usual = torch.where(opposite > 0, (usual + opposite) / 2, usual) * present
    sizes = lengths.sum(1, keepdim=True) / usual.sum(1, keepdim=True).clamp(min=1e-6)
    return float((lengths - sizes * usual).abs().sum() / lengths.sum().clamp(min=1e-6))


def _fill_unshared(depth: Tensor, guess: Tensor, shared: Tensor, incidence: Tensor) -> Tensor:
    """A point that only one camera shows keeps its estimated offset from the points that it is joined to."""
    guess = guess * torch.where((depth * guess * shared[:, None]).sum() < 0, -1, 1)
    joined = incidence.abs() @ incidence.abs().T
    change = (depth - guess) * shared[:, None]
    for _ in range(_SPREADING_ROUNDS):
        change = torch.where(shared[:, None], change, change @ (joined / joined.sum(0).clamp(min=1)))
    return guess + change


def _reference_rows(own: Tensor, other: Tensor, done: Tensor, class_mask: Tensor) -> Tensor:
    """For each row of `own`, a row whose sign of depth is decided: of the same moment, or else of the same class."""
    if done[other].any():
        return torch.where(done[other], other, other[done[other]][0])
    rows = (done & (class_mask == class_mask[own[:1]]).all(1)).nonzero()[:, 0]
    return rows[torch.arange(len(own)) * len(rows) // len(own)] if len(rows) else rows
