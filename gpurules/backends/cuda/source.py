"""Assembles the source of the CUDA kernels, and reads their parameters from it."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends import contract, losses, scores
from gpurules.backends.arrays import logarithm, sampling
from gpurules.backends.reductions import gains, splits

COMPILER_OPTIONS = ("--std=c++17", "--fmad=false")

_FILES = "common masks sums derivatives count sparse dense choose gains splits"
_CONSTANTS = {
    scores: "PRESENT ABSENT AT_MOST ABOVE MISSING PLAIN_FORMS",
    logarithm: "LN2 SQRT_HALF",
    losses: "CERTAIN GRADIENT_BITS LONGEST_LEAD WORST_LEAD LOSS_SHIFT BEST_ODDS "
    "UNIT_TARGET SQUARE_SHIFT",
    contract: "NONE LONGEST_MARGIN",
    sampling: "N_HASHES",
    gains: "TINY",
    splits: "GAIN_GRID GAIN_SLACK MOST_ROWS_A_SIDE",
}
_TYPES = {
    "u8": np.uint8,
    "int": np.int32,
    "unsigned": np.uint32,
    "i64": np.int64,
    "u64": np.uint64,
    "double": np.float64,
    # An array of structs is passed as an array of numbers.
    "Piece": np.int64,
    "Size": np.int64,
    "Candidate": np.int64,
    "Sums": np.int64,
    "Offer": np.int64,
    "Derived": np.int64,
    "Split": np.int64,
    "SplitTally": np.int64,
    "Output": np.int32,
    "Rule": np.int32,
    # These hold doubles, and arrive among other tables: see `CudaDevice.upload_tables`.
    "Heuristic": np.int32,
    "GainSettings": np.int32,
    "SplitSettings": np.int32,
}


class Tuning(NamedTuple):
    """How the kernels divide their work. It never changes a result."""

    block_size: int = 512
    resident_blocks: int = 3
    """How many blocks of the counting kernel a multiprocessor holds at once."""
    hot_items: int = 12288
    """How many 32-bit counters fit the 48 KB of shared memory that every card gives a block."""
    hot_outputs: int = 1024
    """How many outputs have their sums in a block's shared memory."""
    stretch: int = 128
    """How many entries of the columns, or words of two masks, one thread sums.

    A term in no more rows than this is *rare*.
    """
    subset_from_rows: int = 2**15
    """On data with fewer rows than this, a sample is not copied into a store of its own."""
    tile_entries: int = 2**16
    chunk_entries: int = 2**24
    """How many entries are uploaded at once to fill a dense store."""
    piece_entries: int = 512
    least_entries_a_block: int = 2048
    items_an_entry: int = 4
    """A pass over this many items costs about as much as looking up one entry's."""


class Parameter(NamedTuple):
    name: str
    c_type: str
    dtype: type[Any]
    is_array: bool


def source(tuning: Tuning) -> str:
    return _source(tuning, tuple(scores.KINDS))


@cache
def _source(tuning: Tuning, kinds: tuple[scores.Kind, ...]) -> str:
    constants = {name.upper(): value for name, value in tuning._asdict().items()}
    for module, names in _CONSTANTS.items():
        constants |= {name: getattr(module, name) for name in names.split()}
    parts = [f"#define {name} ({value!r})" for name, value in constants.items()]
    parts += [f"#define KINDS {_cases(kinds)}", f"#define LOSSES {_cases(losses.LOSSES)}"]
    for name in _FILES.split():
        text = (files("gpurules.backends.cuda") / "kernels" / f"{name}.cu").read_text("utf-8")
        parts += [f'#line 1 "{name}.cu"', text]
    return "\n".join(parts)


def _cases(records: Sequence[scores.Kind | losses.Loss]) -> str:
    """The body of a switch on the records' numbers, on one line."""
    cases = (f"case {k}: {{ {record.cuda} }} break;" for k, record in enumerate(records))
    return " ".join(cases).replace("\n", " ")


@cache
def signatures(code: str) -> dict[str, list[Parameter]]:
    """The parameters of each kernel, read from its declaration."""
    declarations = re.findall(
        r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\(([^)]*)\)", code
    )
    return {
        kernel: [
            Parameter(name, c_type, _TYPES[c_type], bool(star))
            for c_type, star, name in re.findall(r"(\w+)(\*?) (\w+)(?:,|$)", parameters)
        ]
        for kernel, parameters in declarations
    }
