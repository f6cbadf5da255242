"""New bodies, poses and views, drawn from the bank's shapes. All of it runs on the device."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from accelvision_common.nn import float32
from c3dpo.geometry.bones import has_bones
from c3dpo.geometry.transforms import exponential_map, masked_mean
from c3dpo.methods.regressor.config import SynthesisConfig
from c3dpo.methods.regressor.synthesis.bank import ShapeBank

_MIN_DEPTH = 0.3  # the smallest depth of a point, as a fraction of its shape's distance


@dataclass(frozen=True)
class Synthesizer:
    bank: ShapeBank
    config: SynthesisConfig

    def shapes(self, rows: Tensor) -> Tensor:
        """A variation (B, 3, N) of each of these samples, in the axes of a camera."""
        with float32(rows.device):
            class_mask = self.bank.class_mask[rows]
            shapes, cameras = self._randomly_mirrored(self.bank.shapes[rows], self.bank.cameras[rows])
            bones = shapes @ self.bank.incidence
            changes = self._vary_proportions(self._vary_pose(bones, class_mask)) - bones
            present = has_bones(class_mask, self.bank.incidence)
            shapes = shapes + (changes * present[:, None]) @ self.bank.joining
            return self._with_perspective(self._camera_rotations(shapes) @ cameras @ shapes, rows)

    def observed(self, shapes: Tensor) -> Tensor:
        """Their 2D points (B, 2, N) with a detector's noise. Half of the samples get none."""
        spread = self.config.noise * (2 * _uniform(shapes, 1, 1) - 1).clamp(min=0)
        return shapes[:, :2] + spread * torch.randn_like(shapes[:, :2])

    def _randomly_mirrored(self, shapes: Tensor, cameras: Tensor) -> tuple[Tensor, Tensor]:
        """Mirrors half of the samples, and swaps their left and right so that each is still a real body."""
        if not len(self.bank.opposites):
            return shapes, cameras
        chosen = _uniform(shapes, 1, 1) < 0.5
        reflected = cameras @ self.bank.reflection
        return (
            torch.where(chosen, self.bank.reflection @ shapes[..., self.bank.opposites], shapes),
            torch.where(chosen, torch.cat([-reflected[:, :1], reflected[:, 1:]], 1), cameras),
        )

    def _vary_pose(self, bones: Tensor, class_mask: Tensor) -> Tensor:
        """Limbs are borrowed from the next sample of the batch, and joints are rotated.

        A limb rotates as a whole, so that a knee stays a hinge: the way it bends is a main cue to depth.
        """
        bank, config = self.bank, self.config
        is_alike = (class_mask == class_mask.roll(1, 0)).all(1)[:, None, None]
        borrowed = (_uniform(bones, 1, len(bank.limbs)) < config.limb_swap).float() @ bank.limbs
        directions = F.normalize(torch.where(is_alike & (borrowed > 0), bones.roll(1, 0), bones), dim=1)
        at_roots = config.swing * torch.randn_like(bones[..., : len(bank.limbs)]) @ (bank.limbs * (1 - bank.fixed))
        at_joints = config.bend * torch.randn_like(bones) @ bank.carried
        return _rotated(directions * bones.norm(dim=1, keepdim=True), _uniform(bones, 1, 1) * (at_roots + at_joints))

    def _vary_proportions(self, bones: Tensor) -> Tensor:
        """Changes bone lengths and moves the trunk's joints, as they differ between bodies and data sets."""
        config, paired = self.config, self.bank.opposite_bones.abs()
        stretch, shift = torch.randn_like(bones[:, :1]), torch.randn_like(bones)
        shares = (1 + paired.sum(0)).rsqrt()  # of the two sides, which keeps the variance
        stretch = shares * (stretch + (stretch @ paired) * (1 - paired.diagonal()))
        shift = shares * (shift + self.bank.reflection @ shift @ self.bank.opposite_bones)
        strength = (_uniform(bones, 1, 1) * 1.25 - 0.25).clamp(min=0)  # a fifth keep their own build
        stretched = bones * (strength * config.bone_lengths * stretch).exp()
        return stretched + strength * config.joint_shift * self.bank.fixed * shift

    def _camera_rotations(self, like: Tensor) -> Tensor:
        """Rotations (B, 3, 3) of the camera: around the subject, and then a tilt about any axis."""
        config = self.config
        reach = torch.where(_uniform(like, 1) < config.orbit, torch.pi, config.tilt)
        orbit = exponential_map(self.bank.up * reach * (2 * _uniform(like, 1) - 1))
        return exponential_map(config.tilt * _uniform(like, 1) * torch.randn_like(like[..., 0])) @ orbit

    def _with_perspective(self, shapes: Tensor, rows: Tensor) -> Tensor:
        """Projects x and y into the image. If the camera is unknown, half of the samples are seen from nearby."""
        shapes = shapes - masked_mean(shapes, self.bank.class_mask[rows])
        if self.bank.nearness is None:
            nearness = self.config.perspective * (2 * _uniform(shapes, 1, 1) - 1).clamp(min=0)
        else:
            nearness = self.bank.nearness[rows]
        return torch.cat([shapes[:, :2] / (1 + nearness * shapes[:, 2:]).clamp(min=_MIN_DEPTH), shapes[:, 2:]], 1)


def _rotated(vectors: Tensor, rotations: Tensor) -> Tensor:
    """Rotates each vector (B, 3, E) by its own rotation vector (B, 3, E), in Cayley's form, which needs no sines."""
    half = rotations / 2
    crossed = torch.linalg.cross(half, vectors, dim=1)
    change: Tensor = crossed + torch.linalg.cross(half, crossed, dim=1)
    return vectors + 2 * change / (1 + half.square().sum(1, keepdim=True))


def _uniform(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(len(like), *shape).uniform_()
