"""A trained network with its face model, ready for photos."""

from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor, nn

from accelvision_common.config import Device
from accelvision_common.data.images import ImageInput, load_image
from accelvision_common.data.pixels import to_tensor
from accelvision_common.devices.selection import choose_device
from accelvision_common.errors import require
from accelvision_common.fast.layers import to_device
from face3d import refinement
from face3d.data.alignment import Alignment
from face3d.data.skin import skin_attention
from face3d.detection import Detector
from face3d.drawing import cut_outs
from face3d.landmarks import COUNT, FIVE, Points, flaw
from face3d.model.spec import StoredModel
from face3d.reconstruction import Face
from face3d.rendering.scene import Scene

_REALIGNMENTS = 2


class Predictor:
    """Reconstructs the faces in a photo. Get one from `face3d.load`."""

    network: nn.Module
    """In eval mode. It maps aligned crops (N, 3, 224, 224), RGB in [0, 1], to coefficients."""

    def __init__(self, model: StoredModel, face_model: Path | None, device: torch.device, fast: bool = True) -> None:
        self.network = to_device(model.network(), device, fast)
        self._model = model.without_network()
        self._face_model, self._device, self._camera = face_model, device, model.spec.camera

    @classmethod
    def load(cls, model: str | Path, face_model: str | Path | None, device: Device) -> Self:
        path = None if face_model is None else Path(face_model)
        return cls(StoredModel.read(model), path, torch.device(choose_device(device)))

    @cached_property
    def scene(self) -> Scene:
        """Read at first use, since `network` is of use without a licence-gated face model."""
        return self._model.scene(self._face_model).to(self._device)

    @cached_property
    def _detector(self) -> Detector:
        return Detector()

    @torch.no_grad()
    def __call__(
        self, image: ImageInput, *, points: ArrayLike | None = None, cropped: bool = False, refine: int = 0
    ) -> list[Face]:
        """The faces in a path, PIL image or array, from the largest down.

        None is searched for if `points` gives one face's 5 or 68 points (pixels, y down), or if the picture is
        `cropped` already. `refine` is a number of steps of fitting each face to the photo.
        """
        require(refine >= 0, f"The steps of refinement must be at least 0, not {refine}.")
        photo = load_image(image)
        given = None if points is None else _checked(np.asarray(points, np.float64), photo.size)
        if cropped:
            alignments = [Alignment.whole(photo.size, self._camera)]
        elif given is not None:
            alignments = [Alignment.of(given, photo.size, self._camera)]
        else:
            alignments = [self._settled(photo, guess) for guess in self._detector(photo)]
        return [self._reconstruct(photo, alignment, given, refine) for alignment in alignments]

    def _settled(self, photo: Image.Image, guess: Points) -> Alignment:
        """The alignment by the network's own landmarks, which are far better than a detector's box."""
        alignment = Alignment.of(guess, photo.size, self._camera)
        for _ in range(_REALIGNMENTS):
            mesh = self.scene.build(self.scene.split(self.network(self._tensor(alignment.cut(photo)))))
            landmarks = alignment.to_photo(mesh.landmarks[0].cpu().numpy())
            if not np.isfinite(landmarks).all() or flaw(landmarks, photo.size):
                break
            alignment = Alignment.of(landmarks, photo.size, self._camera)
        return alignment

    def _reconstruct(self, photo: Image.Image, alignment: Alignment, given: Points | None, steps: int) -> Face:
        scene, crop = self.scene, alignment.cut(photo)
        pixels = self._tensor(crop)
        output = self.network(pixels)
        if steps:
            points = None if given is None else output.new_tensor(alignment.to_crop(given))[None]
            attention = self._tensor(skin_attention(crop))
            output = refinement.refine(scene, self._model.spec.loss, output, pixels, attention, points, steps)
        mesh = scene.build(scene.split(output))
        return Face.of(scene, mesh, alignment, crop, cut_outs(scene.render(mesh))[0])

    def _tensor(self, picture: Image.Image) -> Tensor:
        """(1, C, H, W) in [0, 1]."""
        return to_tensor(picture)[None].to(self._device) / 255


def _checked(points: Points, photo_size: tuple[int, int]) -> Points:
    require(
        points.shape in ((len(FIVE), 2), (COUNT, 2)) and np.isfinite(points).all(),
        f"A face's points are finite numbers of shape (5, 2) or (68, 2), not {points.shape}.",
    )
    reason = flaw(points, photo_size)
    require(not reason, f"These are not a face's points: {reason}.")
    return points
