"""Numbers as they are written: either decimal mark, grouped digits, signs, currencies, per cent."""

import polars as pl

from gpurules.readers.conventions import Conventions

SETTING = "decimal_mark"
_TYPOGRAPHIC = {
    **{chr(0xFF00 + code - 0x20): chr(code) for code in b"0123456789.,+-%"},  # full width
    **{"−": "-", "–": "-", "’": "'", "\xa0": " ", "\u202f": " ", "\u2009": " "},
}
MAY_BE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
_CURRENCY = r"\p{Sc}"


def plain_numbers(cells: pl.Series, conventions: Conventions) -> pl.Series | None:
    """The quick way, for a column that is all numbers as a program writes them."""
    floats = cells.cast(pl.Float64, strict=False)
    if floats.null_count() > cells.null_count():
        return None
    integers = cells.cast(pl.Int64, strict=False)
    if integers.null_count() == cells.null_count():
        return integers
    fixed = conventions.fixed(SETTING, cells.name)
    pointed = cells.filter(cells.str.contains(".", literal=True)).head(1000)
    if fixed == "," or (fixed is None and pointed.str.contains(MAY_BE_THOUSANDS).all()):
        return None
    conventions.learn(SETTING, cells.name, ".")
    return floats


def parse_numbers(cells: pl.Series, conventions: Conventions) -> pl.Series:
    """Int64 or Float64, null where a cell is not a number."""
    if (numbers := plain_numbers(cells, conventions)) is not None:
        return numbers
    text = _bare(cells)
    readings = {".": _with_point(text, ".", ","), ",": _with_point(text, ",", ".")}
    point_is_usual = conventions.point_is_usual and not text.str.contains(",").any()
    chosen = conventions.choose(SETTING, cells, readings, "." if point_is_usual else None)
    return narrowest(chosen)


def narrowest(text: pl.Series) -> pl.Series:
    floats, integers = text.cast(pl.Float64, strict=False), text.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == floats.null_count() else floats


def _bare(cells: pl.Series) -> pl.Series:
    """Without typography or currency, with the sign in front, and per cent as an exponent."""
    text = cells.str.replace_many(_TYPOGRAPHIC)
    if text.str.extract(f"({_CURRENCY})").drop_nulls().n_unique() == 1:
        text = text.str.replace(f"^([-(]?){_CURRENCY} ?| ?{_CURRENCY}$", "${1}")
    text = text.str.replace(r"^\((\d[\d.,' ]*)\)$|^(\d[\d.,' ]+)-$", "-${1}${2}")
    return text.str.replace(" ?%$", "e-2")


def _with_point(text: pl.Series, mark: str, group: str) -> pl.Series:
    """Each number in Python's spelling, given the decimal mark; null for anything else."""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+"
    if group == ",":
        whole += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # as in India: 12,34,567
    number = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
    fitting = text.str.extract(rf"(?i)^[+-]?(?:{number}|inf|infinity)$", 0)
    return fitting.str.replace_all(f"[{group}' ]", "").str.replace(",", ".", literal=True)
