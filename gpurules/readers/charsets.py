"""Which encoding a text is in."""

import io

from gpurules.errors import InputError

_SAMPLE_SIZE = 65_536
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Only Windows-1252 is acted on. The others are listed so that they do not pass for it.
_LEGACY = ("cp1252", "cp1251", "cp932", "gb18030")
_CHANCE = 0.05  # the confidence that any of them gets on a table of digits


def detect_encoding(head: bytes) -> str:
    if not (sample := _telling_sample(head)):
        return "utf-8"
    import chardet

    result = chardet.detect(sample, include_encodings=_UNICODE + _LEGACY, compat_names=False)
    guess = result["encoding"]
    if guess is None:
        raise InputError("the file holds binary data, not text; if it is text, give --encoding")
    if guess in _UNICODE:
        return guess
    if guess != "cp1252" and result["confidence"] > _CHANCE:
        raise InputError(f"the text is not UTF-8 and may be {guess}; give it with --encoding")
    return "cp1252"


def _telling_sample(head: bytes) -> bytes:
    """The first piece that is not ASCII, since ASCII reads alike in all candidate encodings."""
    file = io.BytesIO(head)
    pieces = iter(lambda: file.read(_SAMPLE_SIZE) + file.readline(_SAMPLE_SIZE), b"")
    return next((p for p in pieces if not p.isascii() or p.count(0) > len(p) // 10), b"")
