"""`LANES` float32 values as one numba value, held in eight vector registers.

Loops that the compiler vectorises by itself keep their sums in memory. An explicit LLVM vector keeps them in
registers, and LLVM lowers it to whatever the CPU has: AVX-512, AVX2 or NEON.

numba's disk cache watches only the file of the compiled function: after an edit here, delete the `*.nbi` files.
"""

import ctypes
import operator
import platform
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, types
from numba.extending import models, overload, register_model

from tlstream.kernels.compiled import internal


def _has_avx512() -> bool:
    """Whether numba compiles for AVX-512. Its cache tells code apart by the same features."""
    settings = vars(config)
    if settings["CPU_FEATURES"] is not None:
        return "+avx512f" in settings["CPU_FEATURES"]
    x86 = platform.machine() in ("x86_64", "AMD64")
    return bool(x86 and settings["ENABLE_AVX"] and binding.get_host_cpu_features().get("avx512f"))


# Eight independent sums hide the latency of a multiply-add; more than eight would not fit in AVX2's registers.
WIDE = _has_avx512()
LANES = 128 if WIDE else 64
TAG_MASK = 4095
# A loop over scattered rows prefetches this many rows ahead.
AHEAD = 8
CACHE_LINE = 64  # bytes
LINE_FLOATS = CACHE_LINE // 4

# Callers do not pass an intrinsic's first argument, which a type checker cannot know.
intrinsic: Any = extending.intrinsic

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)


class LanesType(types.Type):
    pass


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_lanes = LanesType("Lanes")


def _splat(builder: Any, scalar: Any) -> Any:
    vector = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(vector, scalar, ir.IntType(32)(0)), vector, _INTS(None))


def _call(builder: Any, name: str, result: Any, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = builder.module.declare_intrinsic(f"llvm.{name}.v{LANES}f32", fnty=signature)
    return builder.call(function, values, fastmath=flags)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """The code generator for `emit`, with every scalar argument repeated across the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value if kind == _lanes else _splat(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: (_lanes(a, b), _lanewise(emit)))


def _operator(symbol: Any, instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b))
    overload(symbol, inline="always")(lambda a, b: (lambda a, b: apply(a, b)) if _lanes in (a, b) else None)


_operator(operator.add, "fadd")
_operator(operator.sub, "fsub")
_operator(operator.mul, "fmul")
_operator(operator.truediv, "fdiv")


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


larger = _binary(_larger)


@intrinsic
def spread(_: Any, scalar: Any) -> Any:
    return _lanes(scalar), _lanewise(lambda builder, a: a)


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _lanes(a), _lanewise(lambda builder, a: _call(builder, "fabs", _FLOATS, a))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c."""
    return _lanes(a, b, c), _lanewise(lambda builder, *abc: _call(builder, "fmuladd", _FLOATS, *abc))


@intrinsic
def exp2(_: Any, t: Any) -> Any:
    """2**t within 2e-7, for t below 127. It stops at 2**-60, because subnormal numbers are slow."""

    def emit(builder: Any, t: Any) -> Any:
        t = _larger(builder, t, _FLOATS(-60.0))
        # Adding 1.5·2²³ rounds t to a whole number, which lands in the low bits, ready to join the exponent.
        rounder = _FLOATS(1.5 * 2**23)
        whole = builder.fadd(t, rounder)
        rest = builder.fsub(t, builder.fsub(whole, rounder))
        power = _FLOATS(1.326472e-3)
        for term in (9.671513e-3, 5.550734e-2, 0.24022242, 0.69314698, 1.0):
            power = _call(builder, "fmuladd", _FLOATS, power, rest, _FLOATS(term))
        exponent = builder.shl(builder.bitcast(whole, _INTS), _INTS(23))
        return builder.bitcast(builder.add(builder.bitcast(power, _INTS), exponent), _FLOATS)

    return _lanes(t), _lanewise(emit)


@intrinsic
def tagged(_: Any, a: Any, start: Any) -> Any:
    """`a` with `start + lane` (at most `TAG_MASK`) in its lowest bits, so that a maximum carries its position."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tags = builder.or_(_splat(builder, builder.trunc(values[1], ir.IntType(32))), _INTS(list(range(LANES))))
        return builder.bitcast(
            builder.or_(builder.and_(builder.bitcast(values[0], _INTS), _INTS(~TAG_MASK)), tags), _FLOATS
        )

    return _lanes(a, types.int64), generate


@intrinsic
def best_tag(_: Any, a: Any) -> Any:
    """The tag of the largest lane."""

    def emit(builder: Any, a: Any) -> Any:
        top = _call(builder, "vector.reduce.fmax", ir.FloatType(), a, flags=("nnan", "nsz"))
        return builder.zext(
            builder.and_(builder.bitcast(top, ir.IntType(32)), ir.IntType(32)(TAG_MASK)), ir.IntType(64)
        )

    return types.int64(a), _lanewise(emit)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _FLOATS.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """The values of a contiguous float32 array from flat position `start` on. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _lanes(array, types.int64), generate


@intrinsic
def store(_: Any, array: Any, start: Any, a: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.none(array, types.int64, a), generate


@intrinsic
def prefetch(_: Any, array: Any, start: Any) -> Any:
    """Ask for the cache line at flat position `start` of a contiguous array. Any position is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, number = _address(context, builder, signature, values), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        read, every_level, data = number(0), number(3), number(1)
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [address, read, every_level, data]
        )
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


@internal
def aligned(size: int) -> np.ndarray:
    """Uninitialised floats that start on a cache line: a load across two lines costs twice as much."""
    raw = np.empty(size + LINE_FLOATS, np.float32)
    start = -np.int64(raw.ctypes.data) % CACHE_LINE // 4
    return raw[start : start + size]


def aligned_matrix(rows: int, columns: int) -> np.ndarray:
    """`aligned`, for callers that are not compiled."""
    raw = np.empty(rows * columns + LINE_FLOATS, np.float32)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # quicker than `raw.ctypes.data`
    return np.ndarray((rows, columns), np.float32, raw, -address % CACHE_LINE)


def padded(size: int) -> int:
    return -(-size // LANES) * LANES
