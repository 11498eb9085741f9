"""Which encoding a text is in."""

import re

from gpurules.errors import InputError

_SAMPLE_SIZE = 65_536
_WESTERN = "cp1252"
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (*range(1250, 1258), 874, 932, 949)),
    *("gb18030", "big5hkscs"),
)


def detect_encoding(head: bytes) -> str:
    if head.isascii() and head.count(0) <= len(head) // 10:
        return "utf-8"
    import chardet

    # ASCII reads alike in all of them, so the sample starts just before the first other byte.
    telling = re.search(rb"[\x80-\xff]", head)
    start = telling.start() // 1024 * 1024 if telling else 0
    sample = head[start : start + _SAMPLE_SIZE]
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_ENCODINGS, compat_names=False
    )
    # One or two accents fit several code pages about equally well, so the commonest starts ahead.
    lead = 0.015 / max(sum(byte > 127 for byte in set(sample)), 1)
    best = max(
        guesses,
        key=lambda g: (
            1.1 * g["confidence"] + lead if g["encoding"] == _WESTERN else g["confidence"]
        ),
    )
    if best["encoding"] is None:
        raise InputError("the file holds binary data, not text; if it is text, give --encoding")
    return best["encoding"]
