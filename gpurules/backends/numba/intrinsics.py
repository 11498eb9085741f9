"""Instructions that Numba has no name for."""

from typing import Any

import numba
from llvmlite import ir
from numba.core.cgutils import alloca_once_value, for_range, unpack_tuple, voidptr_t
from numba.extending import intrinsic

_LONG = ir.IntType(64)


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
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, to keep, as data

    return numba.void(array, index), generate


def _call(context: Any, address: Any, arguments: Any) -> Any:
    """Call a C function that returns nothing with a tuple, whose arrays become pointers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = [
            context.make_array(own)(context, builder, x).data if hasattr(own, "ndim") else x
            for own, x in zip(arguments, unpack_tuple(builder, args[1]), strict=True)
        ]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return numba.void(address, arguments), generate


lowest_bit, bit_count, prefetch, call = map(intrinsic, (_lowest_bit, _bit_count, _prefetch, _call))


def _lanes(context: Any, builder: Any, kind: Any, array: Any, line: Any, vector: Any) -> Any:
    """A pointer to a line of an array whose lines are one such vector each."""
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [line])


def _add_four(context: Any, counts: Any, line: Any, four: Any) -> Any:
    """``counts[line] += four``, for int64, in one instruction."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        added = ir.Constant(ir.VectorType(ir.IntType(64), 4), None)
        for lane, value in enumerate(unpack_tuple(builder, args[2])):
            added = builder.insert_element(added, value, ir.IntType(32)(lane))
        at = context.cast(builder, args[1], line, numba.intp)
        cell = _lanes(context, builder, counts, args[0], at, added.type)
        builder.store(builder.add(builder.load(cell, align=8), added), cell, align=8)

    return numba.void(counts, line, four), generate


def _add_rows(context: Any, sums: Any, lines: Any, rows: Any) -> Any:
    """``sums[:] = lines[rows].sum(axis=0)``, from 16 int32 a line to int64, in registers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        narrow, wide = (ir.VectorType(ir.IntType(size), 16) for size in (32, 64))
        total = alloca_once_value(builder, ir.Constant(wide, None))
        listed = context.make_array(rows)(context, builder, args[2])
        with for_range(builder, listed.nitems) as loop:
            row = builder.zext(builder.load(builder.gep(listed.data, [loop.index])), ir.IntType(64))
            line = builder.load(_lanes(context, builder, lines, args[1], row, narrow), align=4)
            builder.store(builder.add(builder.load(total), builder.sext(line, wide)), total)
        result = _lanes(context, builder, sums, args[0], ir.IntType(64)(0), wide)
        builder.store(builder.load(total), result, align=8)

    return numba.void(sums, lines, rows), generate


def _add_lines(context: Any, counts: Any, line: Any, table: Any, lines: Any) -> Any:
    """``counts[line] += table[lines].sum(axis=0)``, for a tuple of lines of four int64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def place(kind: Any, array: Any, at: Any, at_kind: Any) -> Any:
            at, vector = context.cast(builder, at, at_kind, numba.intp), ir.VectorType(_LONG, 4)
            return _lanes(context, builder, kind, array, at, vector)

        cell = place(counts, args[0], args[1], line)
        total = builder.load(cell, align=8)
        for own in zip(unpack_tuple(builder, args[3]), lines, strict=True):
            total = builder.add(total, builder.load(place(table, args[2], *own), align=8))
        builder.store(total, cell, align=8)

    return numba.void(counts, line, table, lines), generate


def _bytes_between(context: Any, cells: Any, word: Any, low: Any, high: Any) -> Any:
    """A bit for each of ``cells[64 * word:][:64]``: whether ``low <= cell <= high``, all uint8."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, first = ir.VectorType(ir.IntType(8), 64), ir.IntType(32)(0)

        def spread(byte: Any) -> Any:
            one = builder.insert_element(ir.Constant(vector, None), byte, first)
            return builder.shuffle_vector(one, one, ir.VectorType(first.type, 64)(None))

        own = builder.load(_lanes(context, builder, cells, args[0], args[1], vector), align=1)
        above, span = builder.sub(own, spread(args[2])), spread(builder.sub(args[3], args[2]))
        return builder.bitcast(builder.icmp_unsigned("<=", above, span), _LONG)

    return numba.uint64(cells, numba.intp, low, high), generate


add_four, add_rows, add_lines = map(intrinsic, (_add_four, _add_rows, _add_lines))
bytes_between = intrinsic(_bytes_between)
