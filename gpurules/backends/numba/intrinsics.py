"""CPU instructions that Numba does not offer, and short vectors in registers.

The vectors are for loops that the compiler would leave scalar. Their arithmetic goes lane by lane,
and a scalar operand is cast to the vector's type. A comparison gives a bit for each lane, as a mask
has a bit for each row. LLVM splits a vector to suit the CPU.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import types
from numba.core.cgutils import unpack_tuple, voidptr_t
from numba.core.types.misc import unliteral
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array


def _lowest_bit(context: Any, word: Any) -> Any:
    never_zero = ir.Constant(ir.IntType(1), 1)
    return word(word), lambda _, builder, __, args: builder.cttz(args[0], never_zero)


def _bit_count(context: Any, word: Any) -> Any:
    return numba.int64(word), lambda _, builder, __, args: builder.ctpop(args[0])


def _prefetch(context: Any, array: Any, index: Any) -> Any:
    """Start loading ``array[index]`` into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        offset = context.cast(builder, args[1], index, numba.intp)
        address, word = builder.bitcast(builder.gep(data, [offset]), voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [voidptr_t, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [voidptr_t], kind)
        # The flags ask to read data, and to keep it in every level of the cache.
        builder.call(function, [address, word(0), word(3), word(1)])

    return numba.void(array, index), generate


def _call(context: Any, address: Any, arguments: Any) -> Any:
    """Call a void C function with a tuple of arguments. Arrays are passed as pointers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = [
            context.make_array(argument_type)(context, builder, x).data
            if hasattr(argument_type, "ndim")
            else x
            for argument_type, x in zip(arguments, unpack_tuple(builder, args[1]), strict=True)
        ]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return numba.void(address, arguments), generate


def _claim(context: Any, counter: Any) -> Any:
    """Add 1 to ``counter[0]`` atomically and return its old value, to hand out tasks to threads."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", data, context.get_constant(counter.dtype, 1), "monotonic")

    return counter.dtype(counter), generate


def _local(context: Any, shape: Any, dtype: Any) -> Any:
    """`np.empty` on the stack, for a small tuple ``shape``. Never call it inside a loop."""
    kind = numba.types.Array(dtype.instance_type, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element, lengths = context.get_data_type(kind.dtype), unpack_tuple(builder, args[0])
        steps = [context.get_constant(numba.intp, context.get_abi_sizeof(element))]
        for length in reversed(lengths):
            steps.insert(0, builder.mul(steps[0], length))
        data = builder.alloca(element, builder.udiv(steps[0], steps[-1]))
        data.align = 64
        array = context.make_array(kind)(context, builder)
        return populate_array(array, data, lengths, steps[1:], steps[-1], None)._getvalue()

    return kind(numba.types.UniTuple(numba.intp, len(shape)), dtype), generate


lowest_bit, bit_count, prefetch = map(intrinsic, (_lowest_bit, _bit_count, _prefetch))
call, claim, local = map(intrinsic, (_call, _claim, _local))


_FIRST_LANE = ir.IntType(32)(0)


class Vector(types.Type):
    """The Numba type of a short vector."""

    def __init__(self, lane: Any, n_lanes: int) -> None:
        self.lane, self.n_lanes = lane, n_lanes
        super().__init__(f"{lane}x{n_lanes}")


@register_model(Vector)
class _InRegisters(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.lane).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.n_lanes))


def _instruction(define: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(define)


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: Vector) -> Any:
    """The address of a vector. The first two arguments are a contiguous array and a flat index."""
    assert signature.args[0].layout == "C"
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    at = context.cast(builder, args[1], signature.args[1], numba.intp)
    return builder.bitcast(builder.gep(data, [at]), context.get_value_type(kind).as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, value_type: Any, kind: Vector) -> Any:
    """Broadcast a scalar to the vector type. A vector is returned as it is."""
    if value_type == kind:
        return value
    empty = ir.Constant(context.get_value_type(kind), None)
    one = builder.insert_element(
        empty, context.cast(builder, value, value_type, kind.lane), _FIRST_LANE
    )
    return builder.shuffle_vector(one, one, ir.VectorType(_FIRST_LANE.type, kind.n_lanes)(None))


@_instruction
def load(context: Any, array: Any, at: Any, n_lanes: Any) -> Any:
    """Read ``n_lanes`` elements of a contiguous array, from the flat index ``at`` on."""
    kind = Vector(array.dtype, n_lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, kind), align=1)

    return kind(array, at, n_lanes), generate


@_instruction
def store(context: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write a vector into a contiguous array, from the flat index ``at`` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=1)

    return (numba.void(array, at, vector), generate) if array.dtype == vector.lane else None


@_instruction
def spread(context: Any, value: Any, n_lanes: Any) -> Any:
    """Make a vector with the same value in every lane."""
    kind = Vector(unliteral(value), n_lanes.literal_value)
    return kind(value, n_lanes), lambda c, b, _, args: _as_vector(c, b, args[0], value, kind)


@_instruction
def widen(context: Any, vector: Any, lane: Any) -> Any:
    """Convert integer lanes to wider integers, or to floats."""
    kind = Vector(lane.instance_type, vector.n_lanes)
    names = ("uitofp", "sitofp") if isinstance(kind.lane, types.Float) else ("zext", "sext")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, names[vector.lane.signed])(args[0], context.get_value_type(kind))

    return kind(vector, lane), generate


@_instruction
def where(context: Any, bits: Any, vector: Any, other: Any) -> Any:
    """Take lane k from ``vector`` if bit k is set, and otherwise from ``other``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        low = builder.trunc(args[0], ir.IntType(vector.n_lanes))
        flags = builder.bitcast(low, ir.VectorType(ir.IntType(1), vector.n_lanes))
        return builder.select(flags, args[1], _as_vector(context, builder, args[2], other, vector))

    return vector(numba.uint64, vector, other), generate


@_instruction
def total(context: Any, vector: Any) -> Any:
    """Add up the lanes of an int64 vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type.element, [args[0].type])
        name = f"llvm.vector.reduce.add.v{vector.n_lanes}i64"
        return builder.call(builder.module.declare_intrinsic(name, (), kind), args)

    return vector.lane(vector), generate


def _define(operation: Any, apply: Callable[..., Any], gives_bits: bool = False) -> None:
    """Define an operator as one instruction. An `overload` would compile a function per use."""

    def result_type(left: Any, right: Any) -> Any:
        kind = _vector_among(left, right)
        return numba.uint64 if kind and gives_bits else kind

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, pairs = _vector_among(*signature.args), zip(args, signature.args, strict=True)
        result = apply(builder, kind.lane, *(_as_vector(context, builder, *p, kind) for p in pairs))
        if gives_bits:
            return builder.zext(builder.bitcast(result, ir.IntType(kind.n_lanes)), ir.IntType(64))
        return result

    type_callable(operation)(lambda context: result_type)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(operation, *operands)(generate)


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _by_name(unsigned: str, signed: str, real: str, *first: str) -> Callable[..., Any]:
    def apply(builder: Any, lane: Any, left: Any, right: Any) -> Any:
        name = real if isinstance(lane, types.Float) else signed if lane.signed else unsigned
        return getattr(builder, name)(*first, left, right)

    return apply


_subtract = _by_name("sub", "sub", "fsub")
_at_least = _by_name("icmp_unsigned", "icmp_signed", "fcmp_ordered", ">=")
_define(operator.add, _by_name("add", "add", "fadd"))
_define(operator.sub, _subtract)
_define(operator.mul, _by_name("mul", "mul", "fmul"))
_define(operator.truediv, _by_name("", "", "fdiv"))
_define(operator.lshift, _by_name("shl", "shl", ""))
_define(operator.rshift, _by_name("lshr", "ashr", ""))
_define(operator.and_, _by_name("and_", "and_", ""))
_define(operator.ge, _at_least, gives_bits=True)


def _abs(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    (x,), zero, lane = args, args[0].type(None), signature.return_type.lane
    return builder.select(_at_least(builder, lane, x, zero), x, _subtract(builder, lane, zero, x))


type_callable(abs)(lambda context: lambda x: _vector_among(x))
lower_builtin(abs, Vector)(_abs)
