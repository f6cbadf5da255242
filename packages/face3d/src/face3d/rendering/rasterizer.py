"""Which triangle each pixel sees: an exact z-buffer in plain torch.

Triangles are cut into spans, one for each row of pixel centres that they cross, and spans into fragments. So the
work follows the covered area, and is done in pieces of bounded size. Two triangles compute the edge that they share
from the same ends in the same order, and spans are half-open: no pixel between them is missed or drawn twice.
"""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

_PIECE = 2**19  # spans or fragments held at once
_INDEX_RANGE = 2**32  # a z-buffer key holds the inverse depth above this, and the triangle below


# One opaque operator with fixed output shapes, so that the compiler and the meta device can pass over it.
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
    if not (vertices[2].min() >= near) & (vertices.abs().max() < torch.inf):
        vertices, corners, sources = _clipped(vertices, corners, near)
    images = sources // len(triangles)
    indices = sources - images * len(triangles)

    # The last element of each takes the fragments that do not count.
    keys = torch.zeros(batch * area + 1, dtype=torch.int64, device=device)
    covered = torch.zeros(batch * area + 1, dtype=torch.bool, device=device)
    for owners, places, nearness in _fragments(vertices, corners, height, width):
        drawn = _at(indices, owners)
        pixels = torch.where(nearness >= 1 / far, _at(images, owners) * area + places, batch * area)
        # Positive floats are ordered as their bits are.
        _keep_largest(keys, pixels, nearness.view(torch.int32).long() * _INDEX_RANGE + (_INDEX_RANGE - 1 - drawn))
        covered.index_fill_(0, torch.where(_at(marked, drawn), pixels, batch * area), True)
    nearest = torch.where(keys > 0, ~keys & (_INDEX_RANGE - 1), -1)
    return nearest[:-1].view(batch, height, width), covered[:-1].view(batch, height, width)


@rasterize.register_fake
def _shapes(
    points: Tensor, triangles: Tensor, marked: Tensor, height: int, width: int, near: float, far: float
) -> tuple[Tensor, Tensor]:
    shape = (points.shape[0], height, width)
    return points.new_empty(shape, dtype=torch.int64), points.new_empty(shape, dtype=torch.bool)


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
    return (
        torch.cat([vertices, *outline], dim=1),
        torch.cat([corners[:, whole], added[[0, 1, 2]], added[[0, 2, 3]]], dim=1),
        torch.cat([whole, cut, cut]),
    )


def _fragments(vertices: Tensor, corners: Tensor, height: int, width: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """In pieces: each fragment's column of `corners`, its place in the flattened picture, and its inverse depth."""
    nearness = 1 / vertices[2]  # unlike depth, it is linear across the picture
    x, y = vertices[0] * nearness, vertices[1] * nearness
    top, middle, bottom = _from_the_top(corners, y)

    def edge(upper: Tensor, lower: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
        start = _at(y, upper)
        along = (row - start) / (_at(y, lower) - start)
        return _at(x, upper).lerp(_at(x, lower), along), _at(nearness, upper).lerp(_at(nearness, lower), along)

    first_rows = _first_centre(y, height)
    for owners, rows in _ranges(_at(first_rows, top), _at(first_rows, bottom)):
        a, b, c = _at(top, owners), _at(middle, owners), _at(bottom, owners)
        row = rows.float()
        above = row < _at(y, b)
        x0, nearness0 = edge(a, c, row)
        x1, nearness1 = edge(torch.where(above, a, b), torch.where(above, b, c), row)
        slope = (nearness1 - nearness0) / (x1 - x0)
        for spans, columns in _ranges(_first_centre(x0.minimum(x1), width), _first_centre(x0.maximum(x1), width)):
            value = _at(nearness0, spans) + _at(slope, spans) * (columns - _at(x0, spans))
            yield _at(owners, spans), _at(rows, spans) * width + columns, value


def _from_the_top(corners: Tensor, y: Tensor) -> list[Tensor]:
    """Each triangle's corners by rising y. Three exchanges are several times faster than a sort."""
    order = list(corners)
    for i, j in ((0, 1), (1, 2), (0, 1)):
        change = (order[j] - order[i]) * (_at(y, order[i]) > _at(y, order[j]))
        order[i], order[j] = order[i] + change, order[j] - change
    return order


def _first_centre(position: Tensor, length: int) -> Tensor:
    return position.nan_to_num().ceil().clamp(0, length).long()


def _ranges(starts: Tensor, stops: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """In pieces: every whole number of each range, after the index of its range."""
    lengths = (stops - starts).clamp(min=0)
    ends = lengths.cumsum(0)
    total = int(ends[-1]) if len(ends) else 0
    shifts = starts + lengths - ends  # from a place in the run of all numbers to the number there
    cuts = []  # each: a range, and the count of numbers before it
    if total > _PIECE:
        firsts = torch.searchsorted(ends, torch.arange(_PIECE, total, _PIECE, device=ends.device))
        cuts = torch.stack([firsts, _at(ends - lengths, firsts)], dim=1).tolist()
    for (first, begin), (last, end) in pairwise([(0, 0), *cuts, (len(ends), total)]):
        owners = torch.repeat_interleave(lengths[first:last], output_size=end - begin) + first  # spares a device read
        yield owners, torch.arange(begin, end, device=ends.device) + _at(shifts, owners)


def _keep_largest(buffer: Tensor, places: Tensor, keys: Tensor) -> None:
    if buffer.device.type == "npu":  # where scatter_reduce falls back to the host
        _overwrite_until_largest(buffer, places, keys)
    else:
        buffer.scatter_reduce_(0, places, keys, "amax")


def _overwrite_until_largest(buffer: Tensor, places: Tensor, keys: Tensor) -> None:
    """Whichever of several writes to one place survives a round, that place has risen."""
    while len(larger := (keys > _at(buffer, places)).nonzero()[:, 0]):
        places, keys = _at(places, larger), _at(keys, larger)
        buffer[places] = keys


def _at(values: Tensor, indices: Tensor) -> Tensor:
    """`values[indices]`, by a kernel that is several times faster."""
    return values.index_select(0, indices)
