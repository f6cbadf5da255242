"""The differentiable half of rendering: interpolates values at the vertices over the visible pixels."""

import torch
from torch import Tensor

from accelvision_common.devices import capabilities_of

_MIN_AREA = 1e-6  # gives a triangle of no area equal weights


def interpolate(values: Tensor, points: Tensor, triangles: Tensor, nearest: Tensor) -> Tensor:
    """An image (B, C, H, W) of `values` (B, C, N), perspective-correct, and 0 where nothing is seen.

    The other arguments are `rasterize`'s. Gradients reach the values, and the points through the weights.
    """
    batch, height, width = nearest.shape
    seen = nearest.flatten()
    if capabilities_of(nearest.device).is_host and not torch.compiler.is_compiling():
        pixels = (seen >= 0).nonzero()[:, 0]
        shaded = _shade(values, points, triangles, pixels, seen.index_select(0, pixels), height, width)
        flat = shaded.new_zeros(len(shaded), len(seen)).scatter(1, pixels.expand_as(shaded), shaded)
    else:
        # Fixed shapes avoid a device synchronisation. Empty pixels cycle through the triangles, so that the
        # atomic additions of their zero gradients do not contend for one vertex.
        pixels = torch.arange(len(seen), device=seen.device)
        borrowed = torch.where(seen >= 0, seen, pixels % len(triangles))
        flat = _shade(values, points, triangles, pixels, borrowed, height, width) * (seen >= 0)
    return flat.view(-1, batch, height, width).transpose(0, 1)


def _shade(
    values: Tensor, points: Tensor, triangles: Tensor, pixels: Tensor, seen: Tensor, height: int, width: int
) -> Tensor:
    """The values (C, P) at P `pixels` of the flattened batch of images, where the triangles `seen` are visible."""
    rows = pixels // width
    images = rows // height
    corners = triangles.T.gather(1, seen.expand(3, -1)) + images * points.shape[2]
    xz, yz, z = _at_corners(points, corners).unbind()
    # Measured from the pixel's own ray, the areas opposite the corners are the perspective-correct weights.
    x0, x1, x2 = (xz - (pixels - rows * width).to(z.dtype) * z).unbind()
    y0, y1, y2 = (yz - (rows - images * height).to(z.dtype) * z).unbind()
    areas = torch.stack([x1 * y2 - x2 * y1, x2 * y0 - x0 * y2, x0 * y1 - x1 * y0])
    # Rounding can put a pixel outside a sliver, where it would get a colour far outside those of the corners.
    areas = (areas * areas.detach().sum(dim=0).sign()).relu() + _MIN_AREA
    return (_at_corners(values, corners) * (areas / areas.sum(dim=0))).sum(dim=1)


def _at_corners(values: Tensor, corners: Tensor) -> Tensor:
    """(C, 3, P) from (B, C, N) and indices (3, P) into the whole batch's vertices."""
    table = values.transpose(0, 1).flatten(1)
    return table.gather(1, corners.flatten().expand(len(table), -1)).view(len(table), *corners.shape)
