# mypy: allow-untyped-decorators
"""The kernel's innermost steps, as Numba intrinsics that work on vectors of LANES floats.

An intrinsic's `generate` runs once, at compile time, and emits LLVM instructions. So its Python loops are unrolled,
and its lists of vectors live in registers. Numba's own vectoriser cannot keep a whole tile or block in registers.
"""

import platform
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from accelvision_common.nn.cpu.winograd.layout import BLOCK_COLUMNS, BLOCK_ROWS, LANES, PANEL_DEPTH

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR, _INDICES = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT32, LANES)
_FUSED = ("contract",)  # lets a multiplication and an addition become one instruction
_STRIDED_AHEAD = 32  # floats to prefetch ahead, since a CPU cannot follow 36 streams by itself


class Strided(NamedTuple):
    """A tile whose elements lie `step` floats apart."""

    address: int
    step: int


class Scattered(NamedTuple):
    """A tile with a table of its elements' addresses. The next tile lies `ahead` floats further."""

    addresses: Any
    ahead: int


class _Emitter:
    """Emits vector instructions. Offsets are counted in floats."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def pointer(self, address: Any) -> Any:
        return self.builder.inttoptr(self.builder.shl(address, _INT64(2)), _FLOAT.as_pointer())

    def offset(self, pointer: Any, count: Any, step: Any = None) -> Any:
        count = _INT64(count) if isinstance(count, int) else count
        return self.builder.gep(pointer, [count if step is None else self.builder.mul(count, step)])

    def load(self, pointer: Any) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)

    def store(self, vector: Any, pointer: Any) -> None:
        self.builder.store(vector, self.builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)

    def add(self, a: Any, b: Any) -> Any:
        return self.builder.fadd(a, b, flags=_FUSED)

    def multiply(self, a: Any, b: Any) -> Any:
        return self.builder.fmul(a, b, flags=_FUSED)

    def shuffle(self, a: Any, b: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(a, b, _INDICES(lanes))

    def broadcast(self, pointer: Any) -> Any:
        vector = self.builder.insert_element(_VECTOR(None), self.builder.load(pointer), _INT32(0))
        return self.shuffle(vector, vector, [0] * LANES)

    def call(self, name: str, *arguments: Any) -> None:
        signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)

    def prefetch(self, pointer: Any) -> None:
        self.call("llvm.prefetch.p0", pointer, _INT32(0), _INT32(3), _INT32(1))  # to read, into L1, data

    def element(self, tile_type: Any, tile: Any, index: int, channel: Any, prefetch: bool = True) -> Any:
        """Return a pointer to a channel of one element of a `Strided` or `Scattered` tile."""
        first, second = cgutils.unpack_tuple(self.builder, tile, 2)
        if tile_type.instance_class is Strided:
            pointer, ahead = self.offset(self.offset(self.pointer(first), channel), index, second), _STRIDED_AHEAD
        else:
            pointer, ahead = self.offset(self.pointer(self.builder.load(self.offset(first, index))), channel), second
        if prefetch:
            self.prefetch(self.offset(pointer, ahead))
        return pointer

    def matrix_times(self, matrix: np.ndarray, vectors: Any) -> list[Any]:
        """Multiply a list of vectors by a constant matrix, skipping its zeros."""
        rows = [zip(row.tolist(), vectors, strict=True) for row in matrix.astype(np.float32)]
        return [reduce(self.add, [self.multiply(_VECTOR([a] * LANES), b) for a, b in row if a]) for row in rows]


def tile_transform(matrix: np.ndarray) -> Any:
    """Make `transform(source, target, addend, channel)`: target = matrix @ source @ matrix.T + addend.

    It transforms LANES channels, from `channel` on. `addend` is a tile or None.
    """
    after, before = matrix.shape

    def transform(_: Any, source: Any, target: Any, addend: Any, channel: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            emit, (source_tile, target_tile, addend_tile, offset) = _Emitter(builder), values
            half = []
            for j in range(before):
                column = [emit.load(emit.element(source, source_tile, i * before + j, offset)) for i in range(before)]
                half.append(emit.matrix_times(matrix, column))
            for i, row in enumerate(zip(*half, strict=True)):
                for index, vector in enumerate(emit.matrix_times(matrix, row), i * after):
                    if addend != types.none:
                        pointer = emit.element(addend, addend_tile, index, offset, prefetch=False)
                        vector = emit.add(vector, emit.load(pointer))
                    emit.store(vector, emit.element(target, target_tile, index, offset))

        return types.void(source, target, addend, types.int64), generate

    return intrinsic(transform)


def _on_integers(emit_code: Callable[..., Any]) -> Any:
    """Make an intrinsic of a function that takes an `_Emitter` and then integers."""

    def typer(_: Any, *arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            emit_code(_Emitter(builder), *cgutils.unpack_tuple(builder, values[0]))

        return types.void(types.StarArgTuple.from_types([types.int64] * len(arguments))), generate

    return intrinsic(typer)


@_on_integers
def multiply_block(emit: _Emitter, a: Any, down: Any, along: Any, panel: Any, depth: Any, *target: Any) -> None:
    """Multiply BLOCK_ROWS rows of a matrix by a panel. Element (i, k) of the matrix is at a + i * down + k * along.

    `target` is the result's address, its row length, and whether to add to what it holds.
    """
    builder, (result, row_length, accumulate) = emit.builder, target
    a, panel, result = emit.pointer(a), emit.pointer(panel), emit.pointer(result)
    rows, columns = range(BLOCK_ROWS), range(0, BLOCK_COLUMNS, LANES)
    results = {(i, j): emit.offset(emit.offset(result, i, row_length), j) for i in rows for j in columns}
    sums = {key: cgutils.alloca_once_value(builder, _VECTOR(None)) for key in results}
    for pointer in results.values():
        emit.prefetch(pointer)
    with cgutils.for_range(builder, depth) as loop:
        panel_row = emit.offset(panel, loop.index, _INT64(BLOCK_COLUMNS))
        right = {j: emit.load(emit.offset(panel_row, j)) for j in columns}
        for i in rows:
            left = emit.broadcast(emit.offset(emit.offset(a, i, down), loop.index, along))
            for j in columns:
                builder.store(emit.add(builder.load(sums[i, j]), emit.multiply(left, right[j])), sums[i, j])
    with builder.if_then(cgutils.is_not_null(builder, accumulate)):
        for key, pointer in results.items():
            builder.store(emit.add(builder.load(sums[key]), emit.load(pointer)), sums[key])
    for key, pointer in results.items():
        emit.store(builder.load(sums[key]), pointer)


@_on_integers
def transpose_square(emit: _Emitter, source: Any, row_length: Any, target: Any) -> None:
    """Transpose LANES x LANES floats, by swapping ever larger blocks across the diagonal."""
    rows = [emit.load(emit.offset(emit.pointer(source), i, row_length)) for i in range(LANES)]
    for side in (2**level for level in range(LANES.bit_length() - 1)):
        left = [LANES + lane - side if lane & side else lane for lane in range(LANES)]
        right = [lane + side for lane in left]
        for i in (i for i in range(LANES) if not i & side):
            pair = rows[i], rows[i + side]
            rows[i], rows[i + side] = emit.shuffle(*pair, left), emit.shuffle(*pair, right)
    for i, row in enumerate(rows):
        emit.store(row, emit.offset(emit.pointer(target), i * LANES))


@_on_integers
def copy_panel_row(emit: _Emitter, source: Any, target: Any) -> None:
    for j in range(0, BLOCK_COLUMNS, LANES):
        emit.store(emit.load(emit.offset(emit.pointer(source), j)), emit.offset(emit.pointer(target), j))


@_on_integers
def prefetch(emit: _Emitter, address: Any) -> None:
    emit.prefetch(emit.pointer(address))


@intrinsic
def stack_panel(_: Any) -> Any:
    """Return the address of room for one panel on the calling function's stack."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        panel = cgutils.alloca_once(builder, _VECTOR, size=PANEL_DEPTH * BLOCK_COLUMNS // LANES)
        return builder.lshr(builder.ptrtoint(panel, _INT64), _INT64(2))

    return types.int64(), generate


@intrinsic
def stack_table(_: Any) -> Any:
    """Return room for 36 addresses on the calling function's stack."""
    return types.CPointer(types.int64)(), lambda context, builder, *_: cgutils.alloca_once(builder, _INT64, size=36)


@intrinsic
def swap_float_mode(_: Any, keep: Any, add: Any) -> Any:
    """On x86, set this thread's MXCSR register to `old & keep | add`, and return the old value."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if platform.machine() != "x86_64":
            return _INT32(0)
        register = cgutils.alloca_once(builder, _INT32)
        _Emitter(builder).call("llvm.x86.sse.stmxcsr", register)
        old = builder.load(register)
        builder.store(builder.or_(builder.and_(old, values[0]), values[1]), register)
        _Emitter(builder).call("llvm.x86.sse.ldmxcsr", register)
        return old

    return types.int32(types.int32, types.int32), generate
