"""Masks of rows as bits: row ``r`` is bit ``r % 64`` of the uint64 word ``r // 64``."""

from gpurules.backends.arrays.device import Array, Device


def word_count(n_rows: int) -> int:
    return (n_rows + 63) // 64


def row_slices(n_rows: int, most: int) -> list[slice]:
    """Cut the rows into one or more blocks of whole words, of at most ``max(most, 64)`` rows."""
    step = 64 * max(most // 64, 1)
    return [slice(first, min(first + step, n_rows)) for first in range(0, max(n_rows, 1), step)]


def words_of(rows: slice) -> slice:
    return slice(rows.start // 64, word_count(rows.stop))


def from_members(device: Device, mask: Array, row: Array, n_masks: int, n_rows: int) -> Array:
    """Make masks ``[n_masks, words]`` from distinct int64 (mask, row) pairs."""
    xp = device.xp
    n_words = word_count(n_rows)
    words = device.zeros(n_masks * n_words, xp.uint64)
    # The pairs are distinct, so adding bits is the same as setting them.
    device.scatter_add(words, mask * n_words + (row >> 6), 1 << xp.astype(row & 63, xp.uint64))
    return xp.reshape(words, (n_masks, n_words))


def members(device: Device, masks: Array) -> tuple[Array, Array]:
    """The (mask, row) pair of every set bit of ``[n_masks, words]``, in order."""
    xp = device.xp
    words = xp.reshape(masks, (-1,))
    (word,) = xp.nonzero(words != 0)
    (bit,) = xp.nonzero(device.unpack(words[word]))
    mask = word // max(masks.shape[1], 1)
    in_word = bit >> 6
    # This shift turns a bit's index among the non-zero words into its row.
    shift = (word - mask * masks.shape[1] - device.arange(word.shape[0])) * 64
    return xp.take(mask, in_word), bit + xp.take(shift, in_word)


def pack(device: Device, flags: Array) -> Array:
    """Make one mask from a 1-D boolean array."""
    return device.pack(flags)


def unpack(device: Device, masks: Array, n_rows: int) -> Array:
    """The flags of a mask, or of several. Unlike `members`, it never waits for a GPU."""
    xp = device.xp
    flags = device.unpack(xp.reshape(masks, (-1,)))
    return xp.reshape(flags, (*masks.shape[:-1], 64 * masks.shape[-1]))[..., :n_rows]
