"""Explicit vectors for Numba: `LANES` numbers that arithmetic and comparisons treat at once.

LLVM's own vectoriser uses half the width of AVX-512, cannot filter, and wraps each loop in checks and remainders that
take long to compile and are much of a short loop's time. These are plain LLVM vectors, which it cuts to the registers
of any processor. A scalar operand takes the lanes' type. Arrays must be contiguous, and nothing checks their bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes: TypeAlias = Any

LANES = 16
"""One register of float32 with AVX-512. With AVX2 it is two, which hide each other's latency."""
_PART = 8
"""Lanes are packed so many at a time, which AVX2 permutes in one instruction."""
_INT = ir.IntType(32)


class _Type(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Type)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Type) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES))


def _numbers(first: int, count: int) -> Any:
    return ir.Constant(ir.VectorType(_INT, count), list(range(first, first + count)))


def _broadcast(context: Any, builder: Any, value: Any, given: Any, lanes: _Type) -> Any:
    if isinstance(given, _Type):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, lanes.dtype), _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, LANES), None))


def _among(*operands: Any) -> Any:
    """The one type of lanes among the operands, or None."""
    found = {operand for operand in operands if isinstance(operand, _Type)}
    return found.pop() if len(found) == 1 else None


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, vector: Any) -> Any:
    assert kind.layout == "C"
    return builder.bitcast(
        builder.gep(context.make_array(kind)(context, builder, array).data, [at]), vector.as_pointer()
    )


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(result, [a.type for a in arguments]), name
    )
    return builder.call(function, arguments)


def _define(symbol: Any, emit: Callable[[Any, Any, Any], Any], result: _Type | None = None) -> None:
    @type_callable(symbol)
    def infer(context: Any) -> Any:
        return lambda a, b: (lanes := _among(a, b)) and (result or lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, operands = _among(*signature.args), zip(arguments, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, value, given, lanes) for value, given in operands))

    for kinds in (_Type, _Type), (_Type, types.Number), (types.Number, _Type):
        lower_builtin(symbol, *kinds)(generate)


# Products may fuse with sums. Nothing is reordered.
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.iadd, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b, flags=["contract"]))
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), _Type(types.boolean))
_define(operator.le, lambda builder, a, b: builder.fcmp_ordered("<=", a, b), _Type(types.boolean))
_define(operator.ne, lambda builder, a, b: builder.fcmp_unordered("!=", a, b), _Type(types.boolean))
_define(operator.and_, lambda builder, a, b: builder.and_(a, b))
_define(operator.or_, lambda builder, a, b: builder.or_(a, b))


@intrinsic
def zeros(context: Any, like: Any) -> Any:
    """Of an array's type."""
    return _Type(like.dtype)(like), lambda context, builder, signature, _: context.get_constant_null(
        signature.return_type
    )


@intrinsic
def counting(context: Any, first: Any) -> Any:
    """`first`, `first + 1` and so on, in int32."""
    lanes = _Type(types.int32)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.add(_broadcast(context, builder, arguments[0], first, lanes), _numbers(0, LANES))

    return lanes(first), generate


@intrinsic
def leading(context: Any, count: Any) -> Any:
    """A mask of the first `count` lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        limit = _broadcast(context, builder, arguments[0], count, _Type(types.int32))
        return builder.icmp_signed("<", _numbers(0, LANES), limit)

    return _Type(types.boolean)(count), generate


@intrinsic
def load(context: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, array, arguments[0], arguments[1], vector), align=1)

    return _Type(array.dtype)(array, types.intp), generate


@intrinsic
def store(context: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, start, values = arguments
        builder.store(values, _address(context, builder, array, data, start, values.type), align=1)

    return types.void(array, types.intp, _Type(array.dtype)), generate


def _set_bits(context: Any, builder: Any, bits: Any) -> Any:
    """The places of a byte's set bits, followed by zeros."""
    rows = (bytes(bit for bit in range(_PART) if byte >> bit & 1).ljust(_PART, b"\0") for byte in range(1 << _PART))
    table = context.insert_unique_const(builder.module, ".set_bits", cgutils.make_bytearray(b"".join(rows)))
    vector = ir.VectorType(ir.IntType(8), _PART)
    places = builder.load(builder.gep(builder.bitcast(table, vector.as_pointer()), [bits]), align=1)
    return builder.zext(places, ir.VectorType(_INT, _PART))


@intrinsic
def pack(context: Any, array: Any, at: Any, lanes: Any, mask: Any) -> Any:
    """Store the lanes of the mask side by side, and return where they end. Up to `LANES` entries are overwritten."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, end, values, kept = arguments
        all_bits = builder.zext(builder.bitcast(kept, ir.IntType(LANES)), end.type)
        for first in range(0, LANES, _PART):
            bits = builder.and_(builder.lshr(all_bits, end.type(first)), end.type((1 << _PART) - 1))
            places = _set_bits(context, builder, bits)
            packed = part = builder.shuffle_vector(values, values, _numbers(first, _PART))
            for lane in map(_INT, range(_PART)):
                value = builder.extract_element(part, builder.extract_element(places, lane))
                packed = builder.insert_element(packed, value, lane)
            builder.store(packed, _address(context, builder, array, data, end, packed.type), align=1)
            end = builder.add(end, builder.ctpop(bits))
        return end

    return types.intp(array, types.intp, _Type(array.dtype), mask), generate


@intrinsic
def where(context: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    lanes = _among(chosen, otherwise)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = zip(arguments[1:], (chosen, otherwise), strict=True)
        return builder.select(arguments[0], *(_broadcast(context, builder, *operand, lanes) for operand in operands))

    return lanes(mask, chosen, otherwise), generate


@intrinsic
def sqrt(context: Any, lanes: Any) -> Any:
    name = f"llvm.sqrt.v{LANES}f{lanes.dtype.bitwidth}"
    return lanes(lanes), lambda context, builder, _, arguments: _call(builder, name, arguments[0].type, *arguments)


@intrinsic
def shifted(context: Any, lanes: Any, shift: Any) -> Any:
    """Add a float64, and round only the sum."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, wide = arguments[0], _broadcast(context, builder, arguments[1], shift, _Type(types.float64))
        if lanes.dtype == types.float64:
            return builder.fadd(values, wide)
        return builder.fptrunc(builder.fadd(builder.fpext(values, wide.type), wide), values.type)

    return lanes(lanes, shift), generate


@intrinsic
def total(context: Any, lanes: Any) -> Any:
    """The sum of the lanes, half upon half."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (values,) = arguments
        while half := values.type.count // 2:
            low, high = (builder.shuffle_vector(values, values, _numbers(first, half)) for first in (0, half))
            values = builder.fadd(low, high, flags=["contract"])
        return builder.extract_element(values, _INT(0))

    return lanes.dtype(lanes), generate
