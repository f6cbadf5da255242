"""Pose, identity and expression from 68 landmarks, by Gauss-Newton.

It runs on the CPU, in float64. A state (B, width) holds id, exp, angle and trans, in that order.
"""

from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from face3d.config import Jaw
from face3d.fitting import label_noise
from face3d.fitting.priors import quadratic_prior
from face3d.fitting.silhouette import marching_lines, outermost
from face3d.geometry.landmarks import COUNT, JAW
from face3d.rendering.coefficients import Coefficients
from face3d.rendering.geometry import euler_angles, project, rotation_matrices, to_pixels
from face3d.rendering.scene import Scene

Identity = Literal["own", "shared", "fixed"]

# Coarse to fine: the factor on the landmarks' deviations at each step. With a large factor, only the pose changes.
_SCHEDULE = (20.0, 6.0, 2.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0)
_WARM_SCHEDULE = _SCHEDULE[-6:]
_HUBER = 2.0  # in deviations: the error at which the loss turns from quadratic to linear
_FIXED_JAW_COST = 0.9  # a fixed jaw is rarer, so it is chosen only if it costs less than this times the outline
_STIFFNESS = 1e6  # the weight of the penalty that keeps a blend shape between 0 and 1


class Fit(NamedTuple):
    """A batch of faces, on the CPU."""

    coefficients: Coefficients
    """tex and gamma are 0."""
    landmarks: Tensor
    """(B, 68, 2) in the crop: the points of the mesh that the given ones were matched to."""
    cost: Tensor
    """(B,): the negative log posterior, up to a constant."""


class GeometryFitter:
    """It has no mutable state, so threads may share it."""

    def __init__(self, scene: Scene, offsets: Tensor | None = None) -> None:
        """`offsets` (68, 3) move the face model's landmarks to where the labels have them."""
        self._modes, self._camera = scene.modes, scene.camera
        self._is_bounded = bool(scene.model.expression_names)
        # The fit needs only the vertices of the landmarks, followed by those of the jaw's marching lines.
        lines = marching_lines(scene.model)
        vertices = torch.tensor(np.append(scene.model.landmarks, lines)).long()
        self._mean = scene.mean_shape.cpu().view(3, -1)[:, vertices].T.double()  # (V, 3)
        if offsets is not None:
            self._mean += torch.cat([offsets, offsets[: JAW.stop].repeat_interleave(lines.shape[1], dim=0)])
        basis = scene.shape_basis.cpu().unflatten(1, (3, -1))[:, :, vertices]
        self._basis = basis.permute(2, 1, 0).contiguous().double()  # (V, 3, id + exp)
        self._precision, self._slope = quadratic_prior(scene.modes, scene.model.expression_names)

    def __call__(
        self,
        landmarks: Tensor,
        jaw: Jaw,
        *,
        identity: Identity = "own",
        start: Coefficients | None = None,
        deviations: Tensor | None = None,
    ) -> Fit:
        """Fit each face of `landmarks` (B, 68, 2), which are pixels of its aligned crop.

        Each face has its own `identity`, or they share one, or they keep that of `start`. With a `start`, the
        coarse steps are skipped. `deviations` (B, 68), in pixels, are the landmarks' own uncertainty.
        """
        targets = landmarks.cpu().double()
        whitening = label_noise.whitening(targets, self._camera.face_scale, deviations)
        state = self._rigid_state(targets) if start is None else _state_of(start)
        if identity == "shared":
            state[:, : self._modes.id] = state[:, : self._modes.id].mean(dim=0)
        for factor in _SCHEDULE if start is None else _WARM_SCHEDULE:
            matched = self._match(state, targets, jaw)
            state = state + self._step(*self._normal_equations(state, matched, targets, whitening / factor), identity)
        return self._result(state, targets, whitening, jaw)

    def with_identity(self, landmarks: Tensor, identity: Tensor) -> Coefficients:
        """A `start` for faces (B, 68, 2) whose identity (modes,) is known."""
        state = self._rigid_state(landmarks.cpu().double())
        state[:, : self._modes.id] = identity.cpu()
        return self._coefficients(state)

    def likeliest_jaw(self, landmarks: Tensor) -> Jaw:
        """The convention that explains the labels (B, 68, 2) better. The two differ only on turned heads."""
        fixed, outline = self(landmarks, "fixed").cost.sum(), self(landmarks, "outline").cost.sum()
        return "fixed" if fixed < _FIXED_JAW_COST * outline else "outline"

    def landmarks(self, coefficients: Coefficients, jaw: Jaw) -> Tensor:
        """The landmarks (B, 68, 2) of these faces in the crop, by the given jaw convention."""
        state = _state_of(coefficients)
        fixed = self._landmarks(state, torch.arange(COUNT).expand(len(state), -1))
        return self._landmarks(state, self._match(state, fixed, jaw)).float()

    def _rigid_state(self, targets: Tensor) -> Tensor:
        """The mean face, in the pose that is nearest to its best affine view."""
        camera = self._camera
        centred = (targets - (camera.size - 1) / 2) * targets.new_tensor([1, -1])
        view = torch.linalg.pinv(F.pad(self._mean[:COUNT], (0, 1), value=1)) @ centred  # (B, 4, 2)
        left, scales, right = torch.linalg.svd(view[:, :3].mT, full_matrices=False)
        rows, scale = left @ right, scales.mean(dim=1, keepdim=True)
        rotation = torch.cat([rows, torch.linalg.cross(rows[:, :1], rows[:, 1:])], dim=1)
        pose = torch.cat([euler_angles(rotation), view[:, 3] / scale, camera.distance - camera.focal / scale], dim=1)
        return F.pad(pose, (self._basis.shape[2], 0))

    def _match(self, state: Tensor, targets: Tensor, jaw: Jaw) -> Tensor:
        """(B, 68): the row of `_mean` that each landmark stands for."""
        matched = torch.arange(COUNT).repeat(len(state), 1)
        if jaw == "outline":
            candidates = self._pixels(self._posed(state, self._points(state)[:, COUNT:])).unflatten(1, (JAW.stop, -1))
            firsts = COUNT + candidates.shape[2] * torch.arange(JAW.stop)
            matched[:, : JAW.stop] = firsts + outermost(candidates, label_noise.edge_axes(targets)[:, : JAW.stop, 0])
        return matched

    def _landmarks(self, state: Tensor, matched: Tensor) -> Tensor:
        return self._pixels(self._posed(state, self._shape(state, matched)))

    def _shape(self, state: Tensor, matched: Tensor) -> Tensor:
        return self._points(state).take_along_dim(matched[..., None], dim=1)

    def _points(self, state: Tensor) -> Tensor:
        """(B, V, 3), before the pose."""
        return self._mean + torch.einsum("bk,vck->bvc", state[:, :-6], self._basis)

    @staticmethod
    def _posed(state: Tensor, shape: Tensor) -> Tensor:
        return shape @ rotation_matrices(state[:, -6:-3]).mT + state[:, None, -3:]

    def _pixels(self, world: Tensor) -> Tensor:
        return to_pixels(project(world.mT, self._camera))

    def _normal_equations(
        self, state: Tensor, matched: Tensor, targets: Tensor, whitening: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The cost's Gauss-Newton Hessian (B, width, width), and its gradient (B, width)."""
        world = self._posed(state, self._shape(state, matched))
        errors = whitening @ (self._pixels(world) - targets)[..., None]  # (B, 68, 2, 1)
        robust = (_HUBER / errors.norm(dim=2, keepdim=True).clamp(min=_HUBER)).sqrt()
        by_world = robust * whitening @ self._projection_jacobian(world)  # (B, 68, 2, 3)
        by_shape = by_world @ rotation_matrices(state[:, -6:-3])[:, None] @ self._basis[matched]
        by_angle = by_world @ _rotation_jacobian(state[:, -6:-3], world - state[:, None, -3:])
        jacobian = torch.cat([by_shape, by_angle, by_world], dim=3).flatten(1, 2)

        excess = state - self._bounded(state)
        hessian = jacobian.mT @ jacobian + self._precision + torch.diag_embed(_STIFFNESS * (excess != 0))
        gradient = (jacobian.mT @ (robust * errors).flatten(1, 2))[..., 0]
        return hessian, gradient + state @ self._precision + self._slope + _STIFFNESS * excess

    def _projection_jacobian(self, world: Tensor) -> Tensor:
        x, y, z = world.unbind(2)
        depth, one = self._camera.distance - z, torch.ones_like(z)
        rows = torch.stack([one, 0 * one, x / depth, 0 * one, -one, -y / depth], dim=2)
        return (self._camera.focal * rows / depth[..., None]).view(*z.shape, 2, 3)

    def _step(self, hessian: Tensor, gradient: Tensor, identity: Identity) -> Tensor:
        """Each face's own unknowns are eliminated first, so that many faces of one identity stay cheap."""
        modes, count = self._modes.id, len(hessian)
        coupling = hessian[:, modes:, :modes]
        own = torch.linalg.solve(hessian[:, modes:, modes:], torch.cat([coupling, gradient[:, modes:, None]], dim=2))
        reduced = torch.cat([hessian[:, :modes, :modes], gradient[:, :modes, None]], dim=2) - coupling.mT @ own
        change = torch.zeros_like(reduced[..., -1:])
        if identity == "shared":
            # The prior counts once per face. Otherwise the labeller's bias, which is in every face, would outweigh it.
            reduced = reduced.mean(dim=0).expand(count, -1, -1)
        if identity != "fixed":
            change = -torch.linalg.solve(reduced[..., :-1], reduced[..., -1:])
        return torch.cat([change, -own[..., -1:] - own[..., :-1] @ change], dim=1)[..., 0]

    def _bounded(self, state: Tensor) -> Tensor:
        bounded = state.clone()
        if self._is_bounded:
            bounded[:, self._modes.id : -6].clamp_(0, 1)
        return bounded

    def _result(self, state: Tensor, targets: Tensor, whitening: Tensor, jaw: Jaw) -> Fit:
        state = self._bounded(state)
        landmarks = self._landmarks(state, self._match(state, targets, jaw))
        errors = (whitening @ (landmarks - targets)[..., None]).norm(dim=(2, 3))
        misfit = F.huber_loss(errors, torch.zeros_like(errors), reduction="none", delta=_HUBER).sum(dim=1)
        prior = ((state @ self._precision / 2 + self._slope) * state).sum(dim=1)
        return Fit(self._coefficients(state), landmarks.float(), misfit + prior)

    def _coefficients(self, state: Tensor) -> Coefficients:
        identity, expression, angle, trans = state.float().split([self._modes.id, self._modes.exp, 3, 3], dim=1)
        albedo, light = torch.zeros(len(state), self._modes.tex), torch.zeros(len(state), 27)
        return Coefficients(identity, expression, albedo, angle, light, trans)


def _state_of(coefficients: Coefficients) -> Tensor:
    return torch.cat([coefficients.id, coefficients.exp, coefficients.angle, coefficients.trans], dim=1).cpu().double()


def _rotation_jacobian(angles: Tensor, rotated: Tensor) -> Tensor:
    """(B, N, 3, angle): each angle rotates the points (B, N, 3) about its axis, as the later rotations left it."""
    (_, sin_y, sin_z), (_, cos_y, cos_z) = angles.sin().unbind(1), angles.cos().unbind(1)
    zero = torch.zeros_like(sin_y)
    axes = torch.stack([cos_z * cos_y, sin_z * cos_y, -sin_y, -sin_z, cos_z, zero, zero, zero, zero + 1], dim=1)
    return axes.view(-1, 1, 3, 3).cross(rotated[:, :, None], dim=3).mT
