"""Eight numbers as one value in compiled code, so that a loop serves eight θ at once.

Numba makes vector instructions only of an innermost loop, through memory, and never of exp or log.
Lanes stay in registers. They take arithmetic and comparisons, with each other and with numbers.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 8
type Lanes = Any
intrinsic: Any = extending.intrinsic  # Its own annotations count the typing context as an argument.

inlined = njit(forceinline=True, fastmath={"contract"}, error_model="numpy")
"""For small functions of lanes, which only compiled code can call."""

_DOUBLES, _WORDS, _BITS = (
    ir.VectorType(each, WIDTH) for each in (ir.DoubleType(), ir.IntType(64), ir.IntType(1))
)
_FRACTION_BITS, _BIAS = 52, 1023
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13))
_ARTANH_SERIES = tuple(1 / (2 * k + 1) for k in range(10))
_LOG_2 = math.log(2)


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _DOUBLES if kind == _LANES else _BITS)


_LANES, _MASK = _Vector("lanes"), _Vector("mask")


def _repeated(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, WIDTH)(None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _on_vectors(build: Callable) -> Callable:
    """Code that gives `build` a builder and the arguments, with any number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = (
            value
            if isinstance(kind, _Vector)
            else _repeated(builder, context.cast(builder, value, kind, types.float64))
            for value, kind in zip(values, signature.args, strict=True)
        )
        return build(builder, *vectors)

    return generate


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _define(function: Callable, build: Callable, result: _Vector | None = None) -> None:
    @type_callable(function)
    def _(_: Any) -> Callable:
        return lambda a, b: next((result or k for k in (a, b) if isinstance(k, _Vector)), None)

    for kinds in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(function, *kinds)(_on_vectors(build))


for _name in ("add", "sub", "mul", "truediv"):
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), getattr(ir.IRBuilder, f"f{_name[-3:]}"))
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), _MASK)
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), _MASK)


def _of_one(build: Callable, result: Any = _LANES) -> Any:
    return intrinsic(lambda _, x: (result(x), _on_vectors(build)))


def _native(name: str) -> Any:
    return _of_one(lambda builder, x: _call(builder, f"llvm.{name}.v{WIDTH}f64", _DOUBLES, x))


sqrt, absolute, _rounded = map(_native, ("sqrt", "fabs", "rint"))
full = _of_one(lambda _, x: x)
anywhere = _of_one(
    lambda builder, mask: _call(builder, f"llvm.vector.reduce.or.v{WIDTH}i1", ir.IntType(1), mask),
    types.boolean,
)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return _LANES(mask, chosen, other), _on_vectors(ir.IRBuilder.select)


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any, Any]:
    """A pointer to the first lane; whether the row holds them all; and which of them it holds."""
    kind, array = (
        signature.args[0],
        context.make_array(signature.args[0])(context, builder, values[0]),
    )
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1], strict=True)
    index = [context.cast(builder, value, own, types.intp) for value, own in pairs]
    word, left = ir.IntType(64), ir.IntType(64)(WIDTH)
    if len(index) == kind.ndim:
        left = builder.sub(builder.extract_value(array.shape, kind.ndim - 1), index[-1])
    first = cgutils.get_item_pointer(context, builder, kind, array, [*index, word(0)][: kind.ndim])
    held = builder.icmp_signed("<", _WORDS([*range(WIDTH)]), _repeated(builder, left))
    vector = ir.VectorType(context.get_value_type(kind.dtype), WIDTH)
    is_whole = builder.icmp_signed(">=", left, word(WIDTH))
    return builder.bitcast(first, vector.as_pointer()), is_whole, held


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Along the last axis of a C array from `index` on, and zero past its end.

    An index that leaves out that axis takes all of it, which must be `WIDTH` long.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, is_whole, held = _locate(context, builder, signature, values)
        vector = ir.VectorType(context.get_value_type(array.dtype), WIDTH)
        name, found = (
            f"llvm.masked.load.v{WIDTH}f{array.dtype.bitwidth}.p0",
            cgutils.alloca_once(builder, vector),
        )
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(pointer, align=1, typ=vector), found)
            with part:
                builder.store(
                    _call(builder, name, vector, pointer, ir.IntType(32)(1), held, vector(None)),
                    found,
                )
        return builder.fpext(builder.load(found), _DOUBLES)

    return (_LANES(array, index), generate) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Where `load` reads."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer, is_whole, held = _locate(context, builder, signature, values)
        own = builder.fptrunc(values[2], ir.VectorType(context.get_value_type(array.dtype), WIDTH))
        name = f"llvm.masked.store.v{WIDTH}f{array.dtype.bitwidth}.p0"
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(own, pointer, align=1)
            with part:
                _call(builder, name, ir.VoidType(), own, pointer, ir.IntType(32)(1), held)

    return (types.void(array, index, _LANES), generate) if array.layout == "C" else None


@intrinsic(prefer_literal=True)
def scratch(_: Any, rows: Any, columns: Any) -> Any:
    """Zeros on the stack, where they can become registers: rows × columns × `WIDTH`, constants."""
    if not all(isinstance(size, types.IntegerLiteral) for size in (rows, columns)):
        return None
    kind, shape = types.float64[:, :, ::1], (rows.literal_value, columns.literal_value, WIDTH)

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        data = cgutils.alloca_once(builder, ir.ArrayType(_DOUBLES, shape[0] * shape[1]), zfill=True)
        context.populate_array(
            array,
            data=builder.bitcast(data, array.data.type),
            shape=[*map(cgutils.intp_t, shape)],
            strides=[cgutils.intp_t(8 * math.prod(shape[axis:])) for axis in (1, 2, 3)],
            itemsize=8,
            meminfo=None,
        )
        return array._getvalue()

    return kind(rows, columns), generate


@_of_one
def _power_of_two(builder: Any, whole: Any) -> Any:
    # Beside 2⁵², a whole number fills the last bits.
    last = builder.bitcast(builder.fadd(whole, _DOUBLES(2.0**_FRACTION_BITS + _BIAS)), _WORDS)
    return builder.bitcast(builder.shl(last, _WORDS(_FRACTION_BITS)), _DOUBLES)


@_of_one
def _exponent(builder: Any, positive: Any) -> Any:
    field = builder.lshr(builder.bitcast(positive, _WORDS), _WORDS(_FRACTION_BITS))
    beside = builder.or_(field, builder.bitcast(_DOUBLES(2.0**_FRACTION_BITS), _WORDS))
    return builder.fsub(builder.bitcast(beside, _DOUBLES), _DOUBLES(2.0**_FRACTION_BITS + _BIAS))


@inlined
def clip(x: Lanes, least: float, most: float) -> Lanes:
    return where(x < least, least, where(x > most, most, x))


@inlined
def polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    total = full(0)
    for power in range(len(coefficients) - 1, -1, -1):
        total = total * x + coefficients[power]
    return total


@inlined
def exp(x: Lanes) -> Lanes:
    """Of x clipped to ±300, so that no product of two is subnormal, which is slow."""
    x = clip(x, -300, 300)
    doublings = _rounded(x * (1 / _LOG_2))
    return polynomial(x - doublings * _LOG_2, _EXP_SERIES) * _power_of_two(doublings)


@inlined
def log(x: Lanes) -> Lanes:
    """NaN unless x is positive and finite."""
    doublings = _exponent(x * math.sqrt(2))
    near_one = where(x > 0, x, math.nan) * _power_of_two(0 - doublings)
    ratio = (near_one - 1) / (near_one + 1)
    return 2 * ratio * polynomial(ratio * ratio, _ARTANH_SERIES) + doublings * _LOG_2
