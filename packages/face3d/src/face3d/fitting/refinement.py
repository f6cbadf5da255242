"""Refines a face's coefficients by gradient descent on the difference between its render and the image."""

import torch
from torch import Tensor

from face3d.config import LossConfig
from face3d.fitting.losses import fitting_losses, landmark_loss
from face3d.geometry.landmarks import COUNT, FIVE
from face3d.rendering.scene import Scene

# Adam's learning rate for id, exp, tex, angle, gamma and trans, chosen so that each changes the render equally.
_LEARNING_RATES = (0.03, 0.01, 0.08, 0.002, 0.004, 0.002)
_ANCHOR = 0.3  # the weight of the initial landmarks, relative to given ones


@torch.enable_grad()
def refine(
    scene: Scene,
    weights: LossConfig,
    output: Tensor,
    crop: Tensor,
    attention: Tensor,
    points: Tensor | None,
    steps: int,
    keep_identity: bool = False,
) -> Tensor:
    """Improve `output` (1, width) for `crop` (1, 3, S, S) and, if given, its 5 or 68 `points` (1, P, 2).

    It minimises the training losses. Colour alone hardly constrains the outline, so without 68 points the initial
    landmarks hold it in place.
    """
    parts = [part.clone().requires_grad_() for part in output.split(scene.modes.widths, dim=1)]
    groups = [{"params": [part], "lr": lr} for part, lr in zip(parts, _LEARNING_RATES, strict=True)]
    optimizer = torch.optim.Adam(groups[1:] if keep_identity else groups)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    anchors, pairs = scene.build(scene.split(output)).landmarks, torch.tensor(FIVE, device=output.device)
    for _ in range(steps):
        mesh = scene.build(scene.split(torch.cat(parts, dim=1)))
        color, priors = fitting_losses(weights, scene, mesh, scene.render(mesh), crop, attention)
        if points is not None and points.shape[1] == COUNT:
            landmark_error = landmark_loss(mesh.landmarks, points, weights.lm_emphasis)
        else:
            landmark_error = _ANCHOR * landmark_loss(mesh.landmarks, anchors, emphasis=1)
            if points is not None:
                five = mesh.landmarks[:, pairs].mean(dim=2)
                landmark_error = landmark_error + (five - points).square().sum(dim=2).mean()
        optimizer.zero_grad()
        (color.total / color.weight.clamp(min=1) + weights.lm * landmark_error + sum(priors.values())).backward()
        optimizer.step()
        schedule.step()
    return torch.cat(parts, dim=1).detach()
