"""A trained model, ready for keypoints."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from accelvision_common.config import Device
from accelvision_common.devices.selection import choose_device
from accelvision_common.errors import require
from accelvision_common.fast.layers import to_device
from c3dpo.config import Bones, Intrinsics
from c3dpo.data.arrays import Arrays, read_arrays
from c3dpo.data.fitting import fitted, liftable, warn_of_scale
from c3dpo.data.keypoints import Floats, Keypoints, Reading, screened
from c3dpo.model.geometry import masked_mean, unproject
from c3dpo.model.spec import StoredModel

_BATCH_SIZE = 2048


class Predictor:
    """Gives 2D keypoints their depth, and finds the hidden ones. Get one from `c3dpo.load`."""

    network: nn.Module
    """In eval mode. It maps points (S, N, 2) and a boolean mask (S, N) to (S, N, 3); `export` writes it as ONNX."""
    names: Sequence[str]
    """The points, in the order that the model takes them. Empty if its data had no names."""
    bones: Bones

    def __init__(self, model: StoredModel, device: torch.device, fast: bool = True) -> None:
        self.network, self.names, self.bones = (
            to_device(model.lifter(), device, fast),
            model.spec.names,
            model.spec.bones,
        )
        self._spec, self._device = model.spec, device

    @classmethod
    def load(cls, model: str | Path, device: Device) -> Self:
        return cls(StoredModel.read(model), torch.device(choose_device(device)))

    def __call__(
        self,
        points: ArrayLike | Tensor,
        visible: ArrayLike | Tensor | None = None,
        *,
        class_mask: ArrayLike | Tensor | None = None,
        K: ArrayLike | Tensor | None = None,
        mirror: bool = False,
    ) -> Floats:
        """Points (S, N, 2) as (S, N, 3): x and y as they were given, and depth in the same units.

        `visible` (S, N) holds flags or confidences, and a point that is NaN is hidden too. A perspective model needs
        `K`, (3, 3) or (S, 3, 3). The result is NaN for the points of other classes, and for samples with too few.
        """
        given = {"points": points, "visible": visible, "class_mask": class_mask, "K": K}
        arrays = {
            name: value.detach().cpu().float() if isinstance(value, Tensor) else value
            for name, value in given.items()
            if value is not None
        }
        reading = Reading(self._spec.min_confidence)
        keypoints = screened(read_arrays(Arrays(arrays, arrays.__getitem__, "The input"), reading), reading.findings)
        require(not reading.findings.errors, "\n".join(reading.findings.errors[:10]))
        return np.asarray(self.lift(keypoints, reading, mirror=mirror)["points"])

    def lift(
        self, keypoints: Keypoints, reading: Reading, intrinsics: Intrinsics | None = None, mirror: bool = False
    ) -> dict[str, Any]:
        """The arrays that the `predict` command writes, with the points in the order of `keypoints`."""
        own, slots = fitted(keypoints, self._spec, "the model", intrinsics)
        warn_of_scale(own, self._spec, reading.findings)
        usable = liftable(own, self._spec)
        if sparse := int((~usable & ~own.broken).sum()):
            reading.findings.warnings.append(
                f"{sparse} samples have too few distinct visible points, and come out as NaN"
            )
        names = ("points", "camera_points") if self._spec.camera.is_perspective else ("points",)
        results = {name: np.full((len(own), self._spec.points, 3), np.nan, np.float32) for name in names}
        rows = np.flatnonzero(usable)
        for start in range(0, len(rows), _BATCH_SIZE):
            chosen = rows[start : start + _BATCH_SIZE]
            for name, found in zip(names, self._run(own.select(chosen), mirror), strict=True):
                results[name][chosen] = np.where(own.class_mask[chosen, :, None], found.mT.cpu().numpy(), np.nan)

        position = {slot: index for index, slot in enumerate(slots)}
        bones = [(position[a], position[b]) for a, b in self.bones if a in position and b in position]
        return {
            **{name: found[:, slots] for name, found in results.items()},
            "visible": keypoints.visible,
            "ids": keypoints.ids.astype(str),
            "names": np.array(keypoints.names or self.names, str),
            "skeleton": np.array(bones or keypoints.bones, np.int64).reshape(-1, 2),
        }

    @torch.inference_mode()
    def _run(self, keypoints: Keypoints, mirror: bool) -> list[Tensor]:
        """The points (B, 3, N) and, under perspective, the same in the camera's axes."""
        points, visible, own, intrinsics = (
            torch.from_numpy(array).to(self._device)
            for array in (keypoints.points, keypoints.visible, keypoints.class_mask, keypoints.intrinsics)
        )
        found: Tensor = self.network(points, visible, intrinsics).mT
        perspective = self._spec.camera.is_perspective
        if mirror:
            found[:, 2:] = (2 * masked_mean(found[:, 2:], own) if perspective else 0) - found[:, 2:]
        return [found, unproject(found, intrinsics)] if perspective else [found]
