"""Fits albedo and light to the image's colours at the vertices, by alternating linear least squares."""

import torch
import torch.nn.functional as F
from torch import Tensor

from face3d.rendering.coefficients import Coefficients
from face3d.rendering.geometry import harmonics, irradiance, to_pixels
from face3d.rendering.scene import Mesh, Scene

_ROUNDS = 4
_SAMPLED_VERTICES = 2500
_INDEPENDENT = 300  # the effective number of sampled vertices, since neighbours have correlated errors
_COLOUR_DEVIATION = 0.04  # of RGB in [0, 1]
_ALBEDO_DEVIATION = 0.9
# The prior deviations of each band of the light, and between its colours. The albedo explains any tint.
_LIGHT_DEVIATIONS, _TINT_DEVIATION = (0.15, *3 * [0.08], *5 * [0.02]), 0.004
_MEAN_LIGHT = (0.0, -0.03, 0.15, *6 * [0.0])  # from the front, and a little from above
_NON_SKIN_WEIGHT = 0.1  # the weight of a colour that is unlike skin, such as an eye's, or all of a grey image


def fit_appearance(scene: Scene, mesh: Mesh, crop: Tensor, attention: Tensor) -> Coefficients:
    """The coefficients of `mesh`, a batch of one, with the tex and gamma that best reproduce `crop` (1, 3, S, S).

    `attention` (1, 1, S, S) is the probability of skin. Hair, glasses and hands are down-weighted as outliers.
    """
    on_face = scene.triangles.cpu()[scene.inner_triangles.cpu()].unique()
    chosen = on_face[:: max(len(on_face) // _SAMPLED_VERTICES, 1)]

    def at_chosen(values: Tensor) -> Tensor:
        return values.index_select(-1, chosen.to(values.device)).cpu()

    normals = at_chosen(mesh.normals)
    observed, reliability = _sample(crop.cpu(), attention.cpu(), to_pixels(at_chosen(mesh.points)))
    reliability = reliability * normals[0, 2].clamp(min=0) * _INDEPENDENT / len(chosen) / _COLOUR_DEVIATION**2
    mean, basis = at_chosen(scene.mean_albedo.view(3, -1)), at_chosen(scene.albedo_basis.unflatten(1, (3, -1)))

    albedo, weights = mean, reliability
    for _ in range(_ROUNDS):
        gamma = _light(observed, albedo, normals, weights)
        shading = irradiance(normals, gamma)[0]
        rows = (basis * shading).flatten(1)
        prior = torch.eye(len(rows)) / _ALBEDO_DEVIATION**2
        tex = _least_squares(rows, (observed - mean * shading).flatten(), weights.repeat(3), prior)
        albedo = mean + torch.einsum("k,kcn->cn", tex, basis)
        errors = (albedo * shading - observed).square().mean(dim=0) / (2 * _COLOUR_DEVIATION) ** 2
        weights = reliability / (1 + errors)
    return mesh.coefficients._replace(tex=tex[None].to(crop.device), gamma=gamma.to(crop.device))


def _sample(crop: Tensor, attention: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Colours (3, N) at `pixels` (1, N, 2), and their weights (N,), which are 0 outside the image."""
    in_image = crop.amax(dim=1, keepdim=True) > 0
    planes = torch.cat([crop, attention.clamp(min=_NON_SKIN_WEIGHT) * in_image], dim=1)
    grid = 2 * pixels[:, None] / (crop.shape[-1] - 1) - 1
    values = F.grid_sample(planes, grid, align_corners=True)[0, :, 0]
    return values[:3], values[3]


def _light(observed: Tensor, albedo: Tensor, normals: Tensor, weights: Tensor) -> Tensor:
    """The light's coefficients (1, 27) for a given albedo."""
    mean_light = torch.tensor(_MEAN_LIGHT).repeat(1, 3)
    rows = torch.block_diag(*(harmonics(normals)[0] * channel for channel in albedo))
    unexplained = observed - albedo * irradiance(normals, mean_light)[0]
    tint = torch.kron(torch.eye(3) - 1 / 3, torch.eye(9)) / _TINT_DEVIATION**2
    prior = torch.tensor(_LIGHT_DEVIATIONS).repeat(3).pow(-2).diag() + tint
    return mean_light + _least_squares(rows, unexplained.flatten(), weights.repeat(3), prior)


def _least_squares(rows: Tensor, values: Tensor, weights: Tensor, prior: Tensor) -> Tensor:
    """The likeliest x (K,) with x @ rows (K, N) near `values`, under a prior of mean 0 and this precision."""
    weighted = rows * weights
    solution: Tensor = torch.linalg.solve((weighted @ rows.T + prior).double(), (weighted @ values).double())
    return solution.float()
