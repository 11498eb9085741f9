"""Compiled loops for masks. They release the GIL, and allocate nothing large."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core.cgutils import voidptr_t
from numba.extending import intrinsic

from gpurules.backends import sampling
from gpurules.backends.device import HostArray

Function = TypeVar("Function", bound=Callable[..., Any])

ONE = np.uint64(1)
DENSE = 12  # rows of a word


@cache
def _sources_digest() -> str:
    here = Path(__file__).parent
    sources = sorted([*here.glob("*.py"), *here.parent.glob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def compiled(function: Function) -> Function:
    # Numba's cache watches only a kernel's own file, and after an update would silently keep the
    # old constants and callees of other files. It goes by name, so the name follows them all.
    kernel = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    kernel.__qualname__ = f"{function.__name__}_{_sources_digest()}"
    try:
        return cast(Function, numba.njit(kernel, cache=True, nogil=True, error_model="numpy"))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(Function, numba.njit(kernel, nogil=True, error_model="numpy"))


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


lowest_bit, bit_count, prefetch = map(intrinsic, (_lowest_bit, _bit_count, _prefetch))


mix = compiled(sampling.mix)
MIXERS = tuple(map(np.uint64, sampling.MIXERS))


@compiled
def intersect(masks: HostArray, literals: HostArray, first_word: int, cover: HostArray) -> None:
    """Fill ``cover`` with the literals' conjunction, from ``first_word`` on."""
    mask = masks[0, first_word:]
    for word in range(len(cover)):
        cover[word] = mask[word]
    for literal in literals:
        if literal:
            mask, flip = masks[literal >> 1, first_word:], np.uint64(-(literal & 1))
            for word in range(len(cover)):
                cover[word] &= mask[word] ^ flip


@compiled
def combine(masks: HostArray, program: HostArray) -> None:
    for line in range(len(program)):
        intersect(masks, program[line, 1:], 0, masks[program[line, 0]])


@compiled
def weigh(
    masks: HostArray,
    weights: HostArray,
    only_count: bool,
    table: HostArray,
    first_word: int,
    cover: HostArray,
    totals: HostArray,
) -> None:
    """From ``first_word`` on, for ``len(cover)`` words. With ``only_count``, every row weighs 1."""
    n_groups = totals.shape[1]
    for job in range(len(table)):
        intersect(masks, table[job, 1 + n_groups :], first_word, cover)
        weight = weights[table[job, 0], 64 * first_word :]
        for group in range(n_groups):
            literal = table[job, 1 + group]
            mask, flip = masks[literal >> 1, first_word:], np.uint64(-(literal & 1))
            total = 0
            if only_count:
                for word in range(len(cover)):
                    total += bit_count(cover[word] & (mask[word] ^ flip))
            else:
                for word in range(len(cover)):
                    rows = cover[word] & (mask[word] ^ flip)
                    if bit_count(rows) > DENSE and word * 64 + 64 <= len(weight):
                        for bit in range(np.uint64(64)):  # with no branch, it is vector code
                            is_member = np.int64(rows >> bit & ONE)
                            total += weight[np.uint64(word * 64) + bit] & -is_member
                        continue
                    while rows:
                        total += weight[np.uint64(word * 64) + lowest_bit(rows)]
                        rows &= rows - ONE
            totals[job, group] = total


@compiled
def keep_one_in_each_hand(mask: HostArray, seed: int, hand_size: int, before: int) -> None:
    """`sampling.one_in_each_hand`, in place."""

    def draw(hand: int) -> int:
        hashed = np.int64(mix(np.uint64(hand + seed), MIXERS) >> np.uint64(32))
        return int(hashed * hand_size >> 32)

    hand = before // hand_size
    wanted, number = hand * hand_size + draw(hand), before
    for word in range(len(mask)):
        rows, drawn = mask[word], np.uint64(0)
        stop = number + bit_count(rows)
        while wanted < stop:
            drawn |= np.uint64(wanted >= number) << np.uint64(wanted - number & 63)
            hand += 1
            wanted = hand * hand_size + draw(hand)
        kept = np.uint64(0)
        while drawn:  # its bit k stands for the word's k-th row
            kept |= (rows & -rows) * (drawn & ONE)
            rows, drawn = rows & rows - ONE, drawn >> ONE
        mask[word], number = kept, stop


@compiled
def leaders(
    offsets: HostArray, items: HostArray, cover: HostArray, places: HostArray, leads: HostArray
) -> None:
    for word in range(len(cover)):
        rows = cover[word]
        while rows:
            row = np.uint64(word * 64) + lowest_bit(rows)
            rows &= rows - ONE
            lowest = len(places)
            for entry in range(offsets[row], offsets[row + ONE]):
                lowest = min(lowest, places[items[entry]])
            leads[lowest] = 1
