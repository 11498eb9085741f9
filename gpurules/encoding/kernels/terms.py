"""From word numbers to terms. Where the array code sorts, these mark what a row has met."""

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.numba.kernels import ONE, compiled, inlined, prefetch

_AHEAD = 16
"""How many keys ahead a slot is fetched."""


@inlined
def _met(words: HostArray, row: int, parent: HostArray, last_row: HostArray, met: HostArray) -> int:
    """Put a row's distinct words and prefixes in ``met``, and count them.

    Both are nodes of the forest ``parent``. There is no branch: it would be unpredictable.
    """
    size = np.uint64(0)
    for word in words:
        met[size] = word
        size += np.uint64(last_row[np.uint32(word)] != row)
        last_row[np.uint32(word)] = row
    # A root's parent is the last node, which every row has met already.
    last_row[-1], at = row, np.uint64(0)
    while at < size:
        stop = size
        for node in met[at:stop]:
            met[size] = above = parent[node]
            size += np.uint64(last_row[above] != row)
            last_row[above] = row
        at = stop
    return int(size)


@compiled
def count_nodes(
    offsets: HostArray,
    words: HostArray,
    first_row: int,
    copies: HostArray,
    parent: HostArray,
    last_row: HostArray,
    documents: HostArray,
) -> None:
    """Add each row's ``copies`` to the ``documents`` of its words and prefixes."""
    met = np.empty(len(parent) + 1, np.uint32)
    for row in range(len(offsets) - 1):
        own = words[offsets[row] : offsets[row + 1]]
        for node in met[: _met(own, first_row + row, parent, last_row, met)]:
            documents[node] += copies[first_row + row]


@compiled
def list_items(
    offsets: HostArray,
    words: HostArray,
    phrases: HostArray,
    first_row: int,
    parent: HostArray,
    item_of: HostArray,
    last_rows: tuple[HostArray, HostArray],
    lengths: HostArray,
    items: HostArray,
) -> int:
    """Write the rows' distinct ``items`` and their ``lengths``, and count the items.

    ``phrases[k]`` has the item that starts at each word, and ``item_of`` each node's, or -1.
    """
    (of_node, of_item), size = last_rows, np.uint64(0)
    met = np.empty(len(parent) + 1, np.uint32)
    for row in range(first_row, first_row + len(offsets) - 1):
        start, stop, before = offsets[row - first_row], offsets[row - first_row + 1], size
        for k in range(len(phrases)):
            for item in phrases[k, start:stop]:
                prefetch(of_item, item + 1)
        for node in met[: _met(words[start:stop], row, parent, of_node, met)]:
            items[size] = item_of[node]
            size += np.uint64(item_of[node] >= 0)
        of_item[0] = row
        for k in range(len(phrases)):
            for item in phrases[k, start:stop]:
                items[size] = item
                size += np.uint64(of_item[np.uint32(item + 1)] != row)
                of_item[np.uint32(item + 1)] = row
        lengths[row] = size - before
    return int(size)


@compiled
def file_pairs(
    offsets: HostArray, words: HostArray, first_row: int, cursors: HostArray, pairs: HostArray
) -> None:
    """A counting sort by first word: write each pair's second word and row at that one's cursor."""
    for row in range(len(offsets) - 1):
        start, own = offsets[row], words[offsets[row] : offsets[row + 1]]
        for k in range(len(own) - 1):
            prefetch(pairs, 2 * cursors[np.uint32(words[min(start + k + _AHEAD, len(words) - 1)])])
            at = np.uint64(cursors[np.uint32(own[k])])
            pairs[at, 0], pairs[at, 1] = own[k + 1], first_row + row
            cursors[np.uint32(own[k])] += 1


@compiled
def count_pairs(
    starts: HostArray, stops: HostArray, pairs: HostArray, copies: HostArray, least: int
) -> tuple[int, HostArray]:
    """Move the pairs that are in ``least`` documents to the front. Gives how many, and in how many.

    ``pairs`` is what `file_pairs` wrote, and becomes first and second words.
    """
    last_row, documents = np.full(len(starts), -1, np.int32), np.zeros(len(starts), np.int64)
    met, totals, size = np.empty(len(starts) + 1, np.uint32), np.empty(len(pairs) + 1, np.int64), 0
    for first in range(len(starts)):
        n_met = np.uint64(0)
        for at in range(np.uint64(starts[first]), np.uint64(stops[first])):
            second, row = pairs[at, 0], pairs[at, 1]
            met[n_met] = second
            n_met += np.uint64(last_row[second] < 0)
            documents[second] += copies[row] * (last_row[second] != row)
            last_row[second] = row
        for second in met[:n_met]:
            pairs[size, 0], pairs[size, 1], totals[size] = first, second, documents[second]
            size += documents[second] >= least
            last_row[second], documents[second] = -1, 0
    return size, totals[:size].copy()


@compiled
def find_keys(keys: HostArray, homes: HostArray, slots: HostArray, known: HostArray) -> HostArray:
    """See `KeyTable.find`."""
    numbers, last = np.empty(len(keys), np.int32), np.uint64(len(slots) - 1)
    for k in range(len(keys)):
        prefetch(slots, homes[min(k + _AHEAD, len(keys) - 1)])
        numbers[k] = slots[np.uint64(homes[k])]
    for k in range(len(keys)):
        prefetch(known, numbers[min(k + _AHEAD, len(keys) - 1)])
        slot, number = np.uint64(homes[k]), numbers[k]
        while (known[max(number, 0)] != keys[k]) & (number >= 0):
            slot = (slot + ONE) & last
            number = slots[slot]
        numbers[k] = number
    return numbers
