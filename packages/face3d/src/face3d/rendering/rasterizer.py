"""An exact z-buffer in plain torch, which finds the visible triangle at each pixel.

The number of fragments depends on the mesh, so a call synchronises once with an accelerator to read it. A mesh that
has to be clipped, because it crosses the near plane or is not finite, needs four synchronisations.
"""

import torch
from torch import Tensor

from accelvision_common.devices import capabilities_of
from face3d.rendering.fragments import BoxScan, Scan, SpanScan, take

_INDEX_RANGE = 2**32  # a z-buffer key holds the inverse depth above this, and the triangle below
_EXACT_IN_FLOAT32 = 2**24


# One opaque operator with fixed output shapes, so that the compiler and the meta device can skip it.
@torch.library.custom_op("face3d::rasterize", mutates_args=())
def rasterize(
    points: Tensor, triangles: Tensor, marked: Tensor, height: int, width: int, near: float, far: float
) -> tuple[Tensor, Tensor]:
    """The nearest triangle at each pixel centre, or -1; and whether any marked one lies there, hidden or not.

    `points` (B, 3, N) are (x z, y z, z): a vertex at pixel (x, y) and depth z. `triangles` are (T, 3) and `marked`
    (T,). Both results are (B, height, width). Both sides are drawn, and a tie goes to the first triangle.
    """
    batch, _, count = points.shape
    area, device = height * width, points.device
    vertices = points.float().transpose(0, 1).reshape(3, -1)
    corners = (triangles.T[:, None] + count * torch.arange(batch, device=device)[:, None]).reshape(3, -1)
    sources = torch.arange(corners.shape[1], device=device)
    scan_type, sort = _method(device)
    scan = scan_type(vertices, corners, height, width)
    in_front = (vertices[2].min() >= near) & (vertices.abs().max() < torch.inf)
    is_in_front, size = torch.stack([in_front.long(), scan.size()]).tolist()
    if not is_in_front:
        vertices, corners, sources = _clipped(vertices, corners, near)
        scan = scan_type(vertices, corners, height, width)
        size = int(scan.size())
    images = sources // len(triangles)
    indices = sources - images * len(triangles)

    # The extra last element of each buffer receives the writes that are discarded.
    keys = torch.zeros(batch * area + 1, dtype=torch.int64, device=device)
    covered = torch.zeros(batch * area + 1, dtype=torch.bool, device=device)
    for fragments in scan.fragments(size):
        drawn, visible = take(indices, fragments.triangles), fragments.inverse_depths >= 1 / far
        pixels = take(images, fragments.triangles) * area + fragments.pixels
        # Positive floats are ordered as their bits are. A miss keeps its pixel, so that atomics do not contend.
        depth_bits = fragments.inverse_depths.view(torch.int32).long()
        candidates = (depth_bits * _INDEX_RANGE + (_INDEX_RANGE - 1 - drawn)) * visible
        if sort:
            _keep_nearest_by_sorting(keys, pixels, candidates, fragments.inverse_depths.masked_fill(~visible, 0))
        else:
            keys.scatter_reduce_(0, pixels, candidates, "amax")
        covered.scatter_(
            0, pixels.masked_fill(~(take(marked, drawn) & visible), batch * area), torch.ones_like(visible)
        )
    nearest = (~keys & (_INDEX_RANGE - 1)).masked_fill(keys == 0, -1)
    return nearest[:-1].view(batch, height, width), covered[:-1].view(batch, height, width)


@rasterize.register_fake
def _shapes(
    points: Tensor, triangles: Tensor, marked: Tensor, height: int, width: int, near: float, far: float
) -> tuple[Tensor, Tensor]:
    shape = (points.shape[0], height, width)
    return points.new_empty(shape, dtype=torch.int64), points.new_empty(shape, dtype=torch.bool)


def _method(device: torch.device) -> tuple[type[Scan], bool]:
    """How to find the fragments, and whether to find the nearest by sorting."""
    able = capabilities_of(device)
    return SpanScan if able.is_host else BoxScan, not able.scatter_reduce


def _clipped(vertices: Tensor, corners: Tensor, near: float) -> tuple[Tensor, Tensor, Tensor]:
    """Vertices and corners of what is finite and beyond the near plane, and the triangle that each part is from."""
    finite = vertices.isfinite().all(dim=0)[corners].all(dim=0)
    beyond = (vertices[2] >= near)[corners].sum(dim=0) * finite
    whole, cut = (beyond == 3).nonzero()[:, 0], ((beyond > 0) & (beyond < 3)).nonzero()[:, 0]
    order = vertices[2][corners[:, cut]].argsort(dim=0, descending=True)
    a, b, c = vertices[:, corners[:, cut].gather(0, order)].unbind(1)  # a is beyond the plane, and c is not

    def crossing(inside: Tensor, outside: Tensor) -> Tensor:
        return inside + (inside[2] - near) / (inside[2] - outside[2]) * (outside - inside)

    # What remains is a quadrilateral, whose last two corners coincide if b is cut off too.
    keeps_b = b[2] >= near
    outline = [a, torch.where(keeps_b, b, crossing(a, b)), crossing(torch.where(keeps_b, b, a), c), crossing(a, c)]
    added = vertices.shape[1] + torch.arange(4 * len(cut), device=cut.device).view(4, len(cut))
    parts = torch.cat([corners[:, whole], added[:3], torch.cat([added[:1], added[2:]])], dim=1)
    sources, in_order = torch.cat([whole, cut, cut]).sort(stable=True)
    return torch.cat([vertices, *outline], dim=1), parts[:, in_order], sources


def _keep_nearest_by_sorting(buffer: Tensor, pixels: Tensor, keys: Tensor, inverse_depths: Tensor) -> None:
    """The scatter-maximum of `keys`, for a device whose `scatter_reduce` falls back to the host.

    The fragments are ordered by triangle, so stable sorts put each pixel's largest key first. Ascend sorts integers
    on its slow control cores, so floats are sorted where they are exact.
    """
    order = inverse_depths.argsort(descending=True, stable=True)
    by_depth = take(pixels, order)
    order = take(order, (by_depth.float() if len(buffer) <= _EXACT_IN_FLOAT32 else by_depth).argsort(stable=True))
    pixels, keys = take(pixels, order), take(keys, order)
    hidden = pixels == torch.cat([torch.full_like(pixels[:1], -1), pixels[:-1]])
    buffer.scatter_(0, pixels.masked_fill(hidden, len(buffer) - 1), keys.maximum(take(buffer, pixels)))
