# mypy: allow-untyped-decorators
"""The Winograd kernel, in Numba. Only `loader.py` imports it, and only when the cache has no machine code.

Each round transforms a few strips of tiles into 36 planes, multiplies each plane by its filters, and transforms the
products back. Every thread runs `convolve`, takes its share of each step, and then waits for the others. Each result is
summed by one thread in a fixed order, so it does not depend on the number of threads.

`args` is a record of `layout.ARGUMENTS`, and planes are records of `layout.PLANES`.
"""

from typing import Any

import numba
import numpy as np
from numba import types

from accelvision_common.nn.cpu.winograd import simd
from accelvision_common.nn.cpu.winograd.layout import (
    ARGUMENTS,
    BLOCK_COLUMNS,
    BLOCK_ROWS,
    CHANNEL_MULTIPLE,
    FILTER_DEPTH,
    LANES,
    PANEL_DEPTH,
)
from accelvision_common.nn.cpu.winograd.simd import Scattered, Strided

# The interpolation points are 0, +-P, +-Q and infinity. These lose fewer digits than the usual 0, +-1 and +-2.
P, Q = 0.625, 1.5
_POINTS = np.array([0, P, -P, Q, -Q])
_OTHER_POINTS = [np.delete(_POINTS, index) for index in range(5)]
_INPUT = np.array([*([*np.poly(others)[::-1], 0] for others in _OTHER_POINTS), np.poly(_POINTS)[::-1]])
_SCALES = np.array([[np.prod(point - others)] for point, others in zip(_POINTS, _OTHER_POINTS, strict=True)])
_FILTER = np.vstack([np.vander(_POINTS, 3, increasing=True) / _SCALES, [0, 0, 1]])
_OUTPUT = np.vstack([np.vander(_POINTS, 4, increasing=True), [0, 0, 0, 1]])

_transform_input, _restore_grad_input = simd.tile_transform(_INPUT), simd.tile_transform(_INPUT.T)
_transform_filter, _restore_grad_filter = simd.tile_transform(_FILTER), simd.tile_transform(_FILTER.T)
_transform_grad_output, _restore_output = simd.tile_transform(_OUTPUT), simd.tile_transform(_OUTPUT.T)

# A saturated softmax fills gradients with numbers below 1e-38, on which Intel's CPUs are many times slower.
_DENORMALS_AS_ZERO = 0x8040

_wait_for_threads = types.ExternalFunction("winograd_GOMP_barrier", types.void())
_thread_index = types.ExternalFunction("winograd_omp_get_thread_num", types.int32())
_thread_count = types.ExternalFunction("winograd_omp_get_num_threads", types.int32())
_malloc = types.ExternalFunction("winograd_malloc", types.int64(types.int64))
_free = types.ExternalFunction("winograd_free", types.void(types.int64))

# The machine code runs without Numba, so it must not allocate arrays or raise exceptions.
# Numba compiles a function again for each literal argument, which calls avoid with `np.bool_` and `np.int64`.
_jit = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


@_jit
def _my_share(count: int) -> range:
    index, threads = _thread_index(), _thread_count()
    return range(count * index // threads, count * (index + 1) // threads)


@_jit
def _tiles_along(side: int) -> int:
    return (side + 3) // 4


@_jit
def _plane_tile(planes: Any, row: int) -> Strided:
    return Strided(planes.address + row * planes.columns, planes.stride)


@_jit
def _source_index(index: int, side: int, reflect: bool) -> int:
    """Return the row or column that `index` stands for, or -1 if there is none."""
    if reflect and (index == -1 or index == side):
        return 1 if index < 0 else side - 2
    return index if index < side else -1


@_jit
def _image_tile(args: Any, images: int, channels: int, tile: int, border: bool, outside: int, table: Any) -> Scattered:
    """Locate a tile's 4 x 4 pixels, or 6 x 6 with a `border`. Pixels beyond the image get the address `outside`."""
    strip, column = divmod(tile, _tiles_along(args.width))
    image, row = divmod(strip, _tiles_along(args.height))
    side, reflect = 6 if border else 4, border and args.reflect != 0
    for i in range(side):
        y = _source_index(4 * row + i - border, args.height, reflect)
        start = images + (image * args.height + y) * args.width * channels
        for j in range(side):
            x = _source_index(4 * column + j - border, args.width, reflect)
            table[i * side + j] = outside if y < 0 or x < 0 else start + x * channels
    return Scattered(table, 4 * channels)


@_jit
def _spare_row(args: Any) -> Any:
    return args.spare_rows + _thread_index() * (args.in_channels + args.out_channels)


@_jit
def _read_images(args: Any, is_input: bool, first: int, tiles: int) -> None:
    """Transform tiles of x into `args.inputs`, or tiles of grad_y into `args.outputs`."""
    images, planes = (args.x, args.inputs) if is_input else (args.grad_y, args.outputs)
    table = simd.stack_table()
    for row in _my_share(tiles):
        source = _image_tile(args, images, planes.columns, first + row, is_input, args.zeros, table)
        target = _plane_tile(planes, row)
        for channel in range(0, planes.columns, LANES):
            if is_input:
                _transform_input(source, target, None, channel)
            else:
                _transform_grad_output(source, target, None, channel)
    _wait_for_threads()


@_jit
def _write_output(args: Any, first: int, tiles: int) -> None:
    table, spare, bias = simd.stack_table(), _spare_row(args), Strided(args.bias, 0)
    for row in _my_share(tiles):
        source = _plane_tile(args.outputs, row)
        target = _image_tile(args, args.y, args.out_channels, first + row, np.bool_(False), spare, table)
        for channel in range(0, args.out_channels, LANES):
            _restore_output(source, target, bias, channel)
    _wait_for_threads()


@_jit
def _add_to_grad_input(args: Any, first: int, tiles: int) -> None:
    """Neighbouring strips overlap, so the even ones are added first, and then the odd ones."""
    table, spare, across = simd.stack_table(), _spare_row(args), _tiles_along(args.width)
    for parity in range(2):
        strips = (tiles // across + 1 - parity) // 2
        for job in _my_share(strips * args.in_channels // CHANNEL_MULTIPLE):
            group, strip = divmod(job, strips)
            start = (2 * strip + parity) * across
            for row in range(start, start + across):
                source = _plane_tile(args.inputs, row)
                target = _image_tile(args, args.grad_x, args.in_channels, first + row, np.bool_(True), spare, table)
                for channel in range(CHANNEL_MULTIPLE * group, CHANNEL_MULTIPLE * (group + 1), LANES):
                    _restore_grad_input(source, target, target, channel)
        _wait_for_threads()


@_jit
def _read_filters(args: Any, top: int, left: int, panels: int) -> None:
    """Transform FILTER_DEPTH x BLOCK_COLUMNS filters. Rows are input channels going forward, and outputs going back."""
    taps, size = simd.stack_panel(), args.in_channels
    for column in range(0, BLOCK_COLUMNS, LANES):
        for row in range(0, FILTER_DEPTH, LANES):
            if args.y:
                corner = args.weight + (left + column) * 9 * size + top + row
                for tap in range(9):
                    simd.transpose_square(corner + tap * size, 9 * size, taps + tap * LANES * LANES)
                start, row_step, tap_step = taps, LANES, LANES * LANES
            else:
                start, row_step, tap_step = args.weight + (top + row) * 9 * size + left + column, 9 * size, size
            for i in range(LANES):
                target = Strided(panels + (row + i) * BLOCK_COLUMNS + column, args.filters.stride)
                _transform_filter(Strided(start + i * row_step, tap_step), target, None, 0)


@_jit
def _write_grad_weight(args: Any) -> None:
    for row in _my_share(args.out_channels):
        source = _plane_tile(args.grad_filters, row)
        target = Strided(args.grad_weight + row * 9 * args.in_channels, args.in_channels)
        for channel in range(0, args.in_channels, LANES):
            _restore_grad_filter(source, target, None, channel)


@_jit
def _multiply_panel(a: Any, result: Any, plane: int, rows: int, top: int, left: int, panel: int, depth: int) -> None:
    """In one plane, result[:, left : left + BLOCK_COLUMNS] += a[:, top : top + depth] @ panel. Top 0 overwrites."""
    start = a.address + plane * a.stride + top
    for row in range(0, rows, BLOCK_ROWS):
        block = start + row * a.columns
        # The rows are too short for the CPU to prefetch by itself.
        following = block + BLOCK_ROWS * a.columns if row + BLOCK_ROWS < rows else start + a.stride
        for k in range(0, depth, 16):
            for i in range(BLOCK_ROWS):
                simd.prefetch(following + i * a.columns + k)
        target = result.address + plane * result.stride + row * result.columns + left
        simd.multiply_block(block, a.columns, 1, panel, depth, target, result.columns, top)


@_jit
def _multiply_by_filters(args: Any, a: Any, result: Any, first: int, tiles: int) -> None:
    """result = a @ filters in each plane."""
    filters, depth, panel_columns = args.filters, a.columns, result.columns // BLOCK_COLUMNS
    if first == 0:
        # Stored filters are transformed once for all rounds. Others are used at once, while they are in the cache.
        for job in _my_share(panel_columns):
            left = job * BLOCK_COLUMNS
            for top in range(0, depth, FILTER_DEPTH):
                row = job * depth + top if args.stores_filters else _thread_index() * FILTER_DEPTH
                panels = filters.address + row * BLOCK_COLUMNS
                _read_filters(args, top, left, panels)
                for plane in range(0 if args.stores_filters else 36):
                    panel = panels + plane * filters.stride
                    _multiply_panel(a, result, plane, tiles, top, left, panel, np.int64(FILTER_DEPTH))
        _wait_for_threads()
    if args.stores_filters:
        for job in _my_share(36 * panel_columns):
            plane, left = job // panel_columns, job % panel_columns * BLOCK_COLUMNS
            for top in range(0, depth, PANEL_DEPTH):
                panel = filters.address + plane * filters.stride + left * depth + top * BLOCK_COLUMNS
                _multiply_panel(a, result, plane, tiles, top, left, panel, min(depth - top, PANEL_DEPTH))
        _wait_for_threads()


@_jit
def _add_to_grad_filters(args: Any, first: int, tiles: int) -> None:
    """grad_filters += outputs.T @ inputs in each plane. The first tile overwrites."""
    a, b, result = args.outputs, args.inputs, args.grad_filters
    panel, panel_columns = simd.stack_panel(), b.columns // BLOCK_COLUMNS
    for job in _my_share(36 * panel_columns):
        plane, left = job // panel_columns, job % panel_columns * BLOCK_COLUMNS
        for top in range(0, tiles, PANEL_DEPTH):
            depth = min(tiles - top, PANEL_DEPTH)
            for k in range(depth):
                source = b.address + plane * b.stride + (top + k) * b.columns + left
                simd.copy_panel_row(source, panel + k * BLOCK_COLUMNS)
            for row in range(0, a.columns, BLOCK_ROWS):
                block = a.address + plane * a.stride + top * a.columns + row
                target = result.address + plane * result.stride + row * result.columns + left
                simd.multiply_block(block, 1, a.columns, panel, depth, target, result.columns, first + top)
    _wait_for_threads()


@_jit
def _merge_heap_holes() -> None:
    """Keep glibc's heap from growing step after step.

    Aligning a tensor leaves small fragments at its ends, and glibc caches seven of each size. There they keep the freed
    tensor's memory from merging and being reused. The cache cannot be turned off, but other blocks can displace them.
    """
    blocks = simd.stack_table()
    for size in range(24, 137, 16):
        for i in range(14):
            blocks[i] = _malloc(size)
        for i in range(14):
            _free(blocks[13 - i])


@numba.cfunc(types.void(numba.from_dtype(ARGUMENTS)), error_model="numpy")
def convolve(args: Any) -> None:
    """Run this thread's share of a forward or a backward pass."""
    float_mode = simd.swap_float_mode(-1, _DENORMALS_AS_ZERO)
    across, forward = _tiles_along(args.width), args.y != 0
    source, product = (args.inputs, args.outputs) if forward else (args.outputs, args.inputs)
    strip = 0
    while strip < args.strips:  # `range` would raise an exception for a step of 0
        first, tiles = strip * across, min(args.strips_per_round, args.strips - strip) * across
        _read_images(args, forward, first, tiles)
        if forward or args.grad_x:
            _multiply_by_filters(args, source, product, first, tiles)
        if forward:
            _write_output(args, first, tiles)
        if args.grad_x:
            _add_to_grad_input(args, first, tiles)
        if args.grad_weight:
            _read_images(args, np.bool_(True), first, tiles)
            _add_to_grad_filters(args, first, tiles)
        strip += args.strips_per_round
    if args.grad_weight:
        _write_grad_weight(args)
    simd.swap_float_mode(0, float_mode)
    if _thread_index() == 0:
        _merge_heap_holes()
