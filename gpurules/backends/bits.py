"""Masks of rows as bits: row ``r`` is bit ``r % 64`` of the uint64 word ``r // 64``."""

from gpurules.backends.device import Array, Device


def word_count(n_rows: int) -> int:
    return (n_rows + 63) // 64


def from_members(device: Device, mask: Array, row: Array, n_masks: int, n_rows: int) -> Array:
    """Masks ``[n_masks, words]`` from distinct (mask, row) pairs of int64."""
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
    # Going by bytes first spares a sparse mask most of the 64 tests a word.
    byte_shifts = xp.astype(device.arange(8) * 8, xp.uint64)
    octets = xp.reshape(xp.astype(words[word][:, None] >> byte_shifts, xp.uint8), (-1,))
    (octet,) = xp.nonzero(octets != 0)
    bit_values = xp.astype(1 << device.arange(8), xp.uint8)
    (bit,) = xp.nonzero(xp.reshape((octets[octet][:, None] & bit_values) != 0, (-1,)))
    mask = word // max(masks.shape[1], 1)
    first_row = (word - mask * masks.shape[1]) * 64
    in_word = octet >> 3
    in_octet = bit >> 3
    row = (first_row[in_word] + (octet & 7) * 8)[in_octet] + (bit & 7)
    return mask[in_word][in_octet], row


def pack(device: Device, flags: Array) -> Array:
    """One mask from a 1-D boolean array."""
    xp = device.xp
    n_words = word_count(flags.shape[0])
    padded = device.zeros(n_words * 64, xp.uint64)
    padded[: flags.shape[0]] = xp.astype(flags, xp.uint64)
    positions = xp.astype(device.arange(64), xp.uint64)
    return xp.sum(xp.reshape(padded, (n_words, 64)) << positions, axis=1)


def unpack(device: Device, masks: Array, n_rows: int) -> Array:
    """The flags of a mask, or of several. Unlike `members`, it never waits for a GPU."""
    xp = device.xp
    octets = xp.astype(masks[..., None] >> xp.astype(device.arange(8) * 8, xp.uint64), xp.uint8)
    flags = (octets[..., None] & xp.astype(1 << device.arange(8), xp.uint8)) != 0
    return xp.reshape(flags, (*masks.shape[:-1], 64 * masks.shape[-1]))[..., :n_rows]
