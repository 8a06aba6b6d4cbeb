"""A vector of sixteen float32 lanes for Numba, so that a kernel's sums stay in registers.

LLVM splits it into whatever registers the CPU has. A number in arithmetic fills all lanes. Arrays are
C-ordered, indexed as flat and not bounds-checked; an int16 array holds bfloat16.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from respona.compute.compiled import compiled, inlined

LANES = 16

_LOG2_E = float(np.log2(np.e))
# 2^x on [-1, 0] to float32's precision, highest power first.
_EXP2 = tuple(np.polyfit(_nodes := (np.cos(np.arange(0.5, 7) * np.pi / 7) - 1) / 2, 2**_nodes, 6).tolist())
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_SHORTS = ir.VectorType(ir.IntType(16), LANES)
_FLAGS = ("contract", "reassoc", "nsz")
_intrinsic: Callable[[Callable[..., Any]], Any] = intrinsic  # callers do not pass the first argument


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, _FLOATS)


def _ints(value: int) -> ir.Constant:
    return ir.Constant(_INTS, [value] * LANES)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _VECTOR:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(ir.Constant(_FLOATS, ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _ints(0))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    stored = {types.float32: _FLOATS, types.int16: _SHORTS}[kind.dtype]
    return builder.bitcast(builder.gep(data, [index]), stored.as_pointer())


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, array, args[0], args[1]), align=2)
        if array.dtype == types.int16:
            return builder.bitcast(builder.shl(builder.zext(value, _INTS), _ints(16)), _FLOATS)
        return value

    return _VECTOR(array, types.intp), generate


@_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[2]
        if array.dtype == types.int16:
            rounded = builder.add(builder.bitcast(value, _INTS), _ints(0x8000))
            value = builder.trunc(builder.lshr(rounded, _ints(16)), _SHORTS)
        builder.store(value, _address(context, builder, array, args[0], args[1]), align=2)

    return types.none(array, types.intp, _VECTOR), generate


@inlined
def add_to(array: np.ndarray, at: int, vector: Any) -> None:
    store(array, at, load(array, at) + vector)


def _unary(emit: Callable[[Any, Any], Any], result: Any = _VECTOR) -> Any:
    def apply(_: Any, operand: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, _as_vector(context, builder, args[0], operand))

        return result(operand), generate

    return _intrinsic(apply)


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first = _as_vector(context, builder, args[0], left)
            return emit(builder, first, _as_vector(context, builder, args[1], right))

        return _VECTOR(left, right), generate

    return _intrinsic(apply)


def _emit_total(builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _FLOATS])
    reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
    return builder.call(reduce, [ir.FloatType()(0), value], fastmath=_FLAGS)


def _emit_highest(builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(ir.FloatType(), [_FLOATS])
    reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fmax.v{LANES}f32")
    return builder.call(reduce, [value], fastmath=("nnan",))


def _emit_power_of_two(builder: Any, value: Any) -> Any:
    exponent = builder.add(builder.fptosi(value, _INTS), _ints(127))
    return builder.bitcast(builder.shl(exponent, _ints(23)), _FLOATS)


def _emit_log(builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.log.v{LANES}f32"), [value])


log = _unary(_emit_log)  # a lane at a time, so keep it off hot paths
full = _unary(lambda builder, value: value)
total = _unary(_emit_total, types.float32)
highest = _unary(_emit_highest, types.float32)
whole = _unary(lambda builder, value: builder.sitofp(builder.fptosi(value, _INTS), _FLOATS))  # toward zero
power_of_two = _unary(_emit_power_of_two)  # of whole numbers above -127
# NaN in the first operand stays NaN.
at_most = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
at_least = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))


def _overload_operator(function: Any, instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FLAGS))

    @overload(function)
    def choose(left: Any, right: Any) -> Any:
        def on_vectors(left: Any, right: Any) -> Any:
            return apply(left, right)

        return on_vectors if _VECTOR in (left, right) else None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.iadd, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")


@inlined
def exp(vector: Any) -> Any:
    """Of lanes from -87 to zero."""
    exponent = vector * _LOG2_E
    rest, power = exponent - whole(exponent), full(0)
    for coefficient in _EXP2:
        power = power * rest + coefficient
    return power * power_of_two(exponent)


def padded(array: np.ndarray) -> np.ndarray:
    """As float32, with zeros after the last axis up to whole vectors."""
    longer = np.zeros((*array.shape[:-1], array.shape[-1] + -array.shape[-1] % LANES), np.float32)
    longer[..., : array.shape[-1]] = array
    return longer


@compiled
def aligned_zeros(size: int) -> np.ndarray:
    """On a cache line's edge, since a load that straddles two costs double."""
    space = np.zeros(size + LANES, np.float32)
    skip = -np.intp(space.ctypes.data) // 4 % LANES
    return space[skip : skip + size]


def aligned(array: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(array.size).reshape(array.shape)
    copy[:] = array
    return copy
