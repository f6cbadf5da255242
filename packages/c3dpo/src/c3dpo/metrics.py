"""Scores in 2D, which need no labels, and the original's scores in 3D."""

from collections.abc import Mapping

import torch
from torch import Tensor

from accelvision_common.data.samples import Batch
from accelvision_common.task import Measures, Sum
from c3dpo.model.geometry import masked_mean, radius, unproject
from c3dpo.model.lifter import Lifter

_ERRORS_2D = ("hidden_error", "reprojection_error", "baseline_hidden_error", "baseline_reprojection_error")
_ERRORS_3D = ("mpjpe_best", "mpjpe_orig", "mpjpe_flip", "mpjpe_flat", "stress")


class ShapeScorer:
    def __init__(self, lifter: Lifter) -> None:
        self._lifter = lifter

    def evaluate(self, batch: Batch) -> Measures:
        points, visible, intrinsics = batch["points"], batch["visible"], batch.get("intrinsics")
        whole = self._lifter.reconstruct(points, visible, intrinsics)
        shown = visible & ~batch["probes"]
        probed = self._lifter.reconstruct(points, shown, intrinsics)
        size = radius(points, visible)[:, 0]

        def error(found: Tensor, mask: Tensor) -> Sum:
            mask = mask & (size > 0)
            distances = (found[:, :2] - points).norm(dim=1) / size
            return Sum(torch.stack([torch.where(mask, distances, 0).sum(), mask.sum()]))

        measures: dict[str, Tensor | Sum] = {
            "hidden_error": error(probed.restored(), batch["probes"]),
            "reprojection_error": error(whole.restored(), visible),
            # Knowing no shape, one can only put each point at the centroid of those that were shown.
            "baseline_hidden_error": error(masked_mean(points, shown), batch["probes"]),
            "baseline_reprojection_error": error(masked_mean(points, visible), visible),
        }
        if "truth" not in batch:
            return measures
        found, truth, defined = self._lifter.complete(whole, points, visible), batch["truth"], batch["defined"]
        if intrinsics is not None:
            found = _scaled_like(truth, unproject(found, intrinsics), defined)
        errors = pose_errors(found, truth, defined, batch["on_root"])
        measures |= {name: values * batch["unit"] for name, values in errors.items()}
        return measures | {"group": batch["group"], "labelled": defined.any(1)}

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        scores = {}
        if "group" in gathered:
            rows = gathered["labelled"]
            means = {name: mean_of_groups(gathered[name][rows], gathered["group"][rows]) for name in _ERRORS_3D}
            scores = {"mpjpe_one_sign": min(means["mpjpe_orig"], means["mpjpe_flip"]), **means}
        return scores | {name: float(gathered[name][0] / gathered[name][1]) for name in _ERRORS_2D}


def pose_errors(found: Tensor, truth: Tensor, defined: Tensor, on_root: Tensor) -> dict[str, Tensor]:
    """Each pose's errors (B,), for points (B, 3, N) of which those `defined` (B, N) count.

    Poses marked `on_root` (B,) are aligned at their first points, and the others in their mean depth.
    """

    def aligned(points: Tensor) -> Tensor:
        in_depth = torch.cat([points[:, :2], points[:, 2:] - masked_mean(points[:, 2:], defined)], 1)
        return torch.where(on_root[:, None, None], points - points[..., :1], in_depth)

    def mpjpe(flat: Tensor, depth: Tensor) -> Tensor:
        return masked_mean((torch.cat([flat, depth], 1) - truth).norm(dim=1, keepdim=True), defined).flatten()

    def distances(points: Tensor) -> Tensor:
        return (points[..., None] - points[..., None, :]).square().sum(1).sqrt()

    found, truth = aligned(found), aligned(truth)
    orig, flip = mpjpe(found[:, :2], found[:, 2:]), mpjpe(found[:, :2], -found[:, 2:])
    pairs = (defined[:, :, None] & defined[:, None]).triu(1)
    stress = masked_mean((distances(found) - distances(truth)).abs().flatten(1)[:, None], pairs.flatten(1))
    return {
        "mpjpe_best": torch.minimum(orig, flip),
        "mpjpe_orig": orig,
        "mpjpe_flip": flip,
        "mpjpe_flat": mpjpe(truth[:, :2], torch.zeros_like(truth[:, 2:])),
        "stress": stress.flatten(),
    }


def mean_of_groups(values: Tensor, groups: Tensor) -> float:
    """Every group counts alike, whatever its size."""
    sizes = groups.bincount()
    return float((groups.bincount(values.double()) / sizes)[sizes > 0].mean())


def _scaled_like(truth: Tensor, found: Tensor, defined: Tensor) -> Tensor:
    """A perspective view shows neither size nor distance. Both are taken from the truth's x and y."""
    scale = radius(truth[:, :2], defined) / radius(found[:, :2], defined)
    return (found - masked_mean(found, defined)) * scale + masked_mean(truth, defined)
