"""The rows of each class by how many points it has to spare: see `requests.Margins`."""

from gpurules.backends import bits
from gpurules.backends.device import Array, Device
from gpurules.backends.losses import LOGISTIC, LONGEST_LEAD

WORDS_A_PASS = 2**14


def margins(
    device: Device, loss: int, scores: Array, judged: Array, classes: Array, weights: Array
) -> Array:
    xp, (n_classes, n_rows) = device.xp, scores.shape
    width, label = 2 * LONGEST_LEAD + 1, device.arange(n_classes)[:, None]
    sums, step = device.zeros(n_classes * 2 * width, xp.int64), max(1, WORDS_A_PASS // n_classes)
    for start in range(0, n_rows, 64 * step):
        stop = min(start + 64 * step, n_rows)
        words, size = slice(start // 64, bits.word_count(stop)), stop - start
        margin = xp.astype(scores[:, start:stop], xp.int64)
        if loss != LOGISTIC:
            standing = margin * n_classes - label  # of equals, the earlier class wins
            leads = standing == (first := xp.max(standing, axis=0))
            second = xp.max(xp.where(leads, -(2**62), standing), axis=0)
            margin = -((xp.where(leads, second, first) - standing) // n_classes)
        is_wrong = xp.astype(bits.unpack(device, ~classes[:, words], size), xp.int64)
        column = xp.minimum(xp.maximum(margin + LONGEST_LEAD, 0), width - 1)
        cell = (2 * label + is_wrong) * width + column
        weight = xp.astype(weights[0, start:stop], xp.int64)
        weight = xp.where(bits.unpack(device, judged[:, words], size), weight, 0)
        device.scatter_add(sums, xp.reshape(cell, (-1,)), xp.reshape(weight, (-1,)))
    return xp.reshape(sums, (2 * n_classes, width))
