"""ARFF: a table or, where sparse rows hold only zeros and ones, a matrix."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gpurules.errors import InputError
from gpurules.readers import cells, names
from gpurules.readers.cells import first
from gpurules.readers.dataset import Dataset, Request
from gpurules.readers.names import check_distinct, clean, shown
from gpurules.readers.source import Source
from gpurules.readers.table import Table, conventions_for, labels_of, to_dataset

# This pattern means the same to Python and to Polars. Its last choice is an unclosed quote.
TOKEN = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[{}]|%.*|[^ \t,{}%'"][^ \t,{}%]*|['"]"""
QUOTES = ("'", '"')

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_ISO_DATE = "yyyy-MM-dd'T'HH:mm:ss"
# The fields of Java's SimpleDateFormat, which ARFF uses, as strftime writes them.
_DATE_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m",
    "dd": "%d", "d": "%d", "EEEE": "%A", "EEE": "%a", "HH": "%H", "H": "%H",
    "hh": "%I", "h": "%I", "mm": "%M", "m": "%M", "ss": "%S", "s": "%S", "SSS": "%3f",
    "a": "%p", "Z": "%#z", "X": "%#z", "XX": "%#z", "XXX": "%#z",
}  # fmt: skip
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: Literal["numeric", "nominal", "string", "date"]
    values: tuple[str, ...] = ()
    date_format: str = ""


def read_header(lines: Iterator[tuple[int, str]]) -> tuple[str, list[Attribute]]:
    """Consume the lines up to ``@data``, for the relation's name and the attributes."""
    relation = ""
    attributes: list[Attribute] = []
    for number, line in lines:
        try:
            tokens = _tokens(line)
            keyword = tokens[0].lower() if tokens else ""
            if keyword == "@data":
                return relation, _complete(attributes, tokens[1:])
            if keyword == "@attribute":
                attributes.append(_attribute(tokens[1:]))
            elif keyword == "@relation":
                relation = " ".join(map(unquote, tokens[1:]))
            elif tokens:
                raise InputError(f"expected @relation, @attribute or @data, not {shown(line)}")
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
    raise InputError("there is no @data line")


def unquote(token: str) -> str:
    if not token.startswith(QUOTES):
        return token
    return re.sub(r"\\([0-3][0-7]{2}|u00[0-9A-Fa-f]{2}|.)", _unescape, token[1:-1])


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if len(code) == 1:
        return _ESCAPES.get(code, code)
    return chr(int(code[1:], 16) if code.startswith("u") else int(code, 8))


def _tokens(line: str) -> list[str]:
    tokens = []
    for match in re.finditer(TOKEN, line):
        if match[0] in QUOTES:
            raise InputError("a quote is not closed")
        if not match[0].startswith("%"):
            tokens.append(match[0])
    return tokens


def _complete(attributes: list[Attribute], rest: list[str]) -> list[Attribute]:
    if rest:
        raise InputError("rows must start on the line after @data")
    if not attributes:
        raise InputError("no @attribute comes before @data")
    check_distinct([attribute.name for attribute in attributes])
    return attributes


def _attribute(tokens: list[str]) -> Attribute:
    if len(tokens) < 2:
        raise InputError("@attribute needs a name and a type")
    name, kind, rest = clean(unquote(tokens[0])), tokens[1].lower(), tokens[2:]
    if kind == "{":
        return Attribute(name, "nominal", _nominal_values(rest))
    if kind.partition("[")[0] in ("numeric", "real", "integer"):  # A range may follow.
        return Attribute(name, "numeric")
    if kind == "string":
        return Attribute(name, "string")
    if kind == "date":
        pattern = " ".join(map(unquote, rest)) or _ISO_DATE
        return Attribute(name, "date", date_format=_strftime(pattern))
    raise InputError(
        f"the type {shown(tokens[1])} of {shown(name)} is not numeric, string, date or {{...}}; "
        "a name with spaces needs quotes"
    )


def _nominal_values(tokens: list[str]) -> tuple[str, ...]:
    if "}" not in tokens or "{" in tokens or tokens.index("}") != len(tokens) - 1:
        raise InputError("the list of values must end the line, with one '}'")
    return tuple(dict.fromkeys(clean(unquote(token)) for token in tokens[:-1]))


def _strftime(pattern: str) -> str:
    """Translate a date format from Java's notation."""

    def translate(match: re.Match[str]) -> str:
        if match[2] is None:
            return (match[1] or match[0][0]).replace("%", "%%")
        if match[0] not in _DATE_FIELDS:
            raise InputError(f"{shown(match[0])} in the date format {shown(pattern)} is unknown")
        return _DATE_FIELDS[match[0]]

    return re.sub(r"'([^']*)'|([A-Za-z])\2*|%", translate, pattern)


def declared_labels(
    relation: str, attributes: Sequence[str], path: Path | None, are_needed: bool
) -> list[str]:
    """The label attributes of a multi-label file, if it declares any.

    Mulan lists them in an XML file beside the data. MEKA writes ``-C n`` in the relation's name,
    which means the first n attributes, or the last ones if n is negative.
    """
    if beside := _labels_beside(attributes, path):
        return beside
    if not (found := re.search(r":(?:.*\s)?-C\s+(-?\d{1,9})(?!\S)", relation)):
        return []
    count = int(found[1])
    # Weka appends each filter to the relation's name, and leaves the -C as it was.
    if moved := re.search(r"weka\.filters\.\w+\.attribute\.(Remove|Reorder)\b", relation):
        if not are_needed:
            return []
        raise InputError(
            f"@relation has -C {count}, but Weka's {moved[1]} filter may have moved the labels "
            "since: give them with --target, or delete the filters from that line if -C is right"
        )
    if not 0 < abs(count) < len(attributes):
        raise InputError(f"@relation has -C {count}, but there are {len(attributes)} attributes")
    return list(attributes[:count] if count > 0 else attributes[count:])


def _labels_beside(attributes: Sequence[str], path: Path | None) -> list[str]:
    if path is None:
        return []
    stem = re.sub(r"(?i)(\.arff)?(\.(gz|bz2|xz))?$", "", path.name, count=1)
    for name in (stem, re.sub(r"(?i)[-_.](train|test|tra|tst|val|dev)[a-z]*\d*$", "", stem)):
        if (beside := path.with_name(f"{name}.xml")).is_file() and (listed := _listed(beside)):
            return list(names.resolve(listed, attributes).values())
    return []


def _listed(path: Path) -> list[str]:
    try:
        elements = ElementTree.parse(path).iter()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path.name}, which may list its labels, is not XML ({error})") from None
    labels = (node.get("name") for node in elements if node.tag.rpartition("}")[2] == "label")
    return [names.clean(name) for name in labels if name]


@dataclass(frozen=True)
class Entries:
    """Every value that is written out, in the file's order."""

    rows: Indices
    columns: Indices
    tokens: pl.Series
    """The values with their quotes, since ``?`` is missing and ``'?'`` is not."""
    lines: Indices
    """The line of each row."""
    weights: NDArray[np.float64] | None
    all_sparse: bool


def without_comments(numbered: Iterable[tuple[int, str]]) -> list[tuple[int, str]]:
    return [row for row in numbered if row[1].lstrip(", \t")[:1] not in ("%", "")]


def read_entries(numbered: list[tuple[int, str]], width: int) -> Entries:
    """Parse numbered rows. Each is dense or ``{index value, ...}``, and may end in ``{weight}``."""
    tokens, counts, lines = _tokenise(numbered)
    starts = np.cumsum(counts) - counts
    row_of = np.repeat(np.arange(len(lines)), counts)
    _refuse(tokens.is_in(QUOTES).to_numpy(), lines, row_of, "a quote is not closed")
    opens, closes = (tokens == "{").to_numpy(), (tokens == "}").to_numpy()

    ends = starts + counts
    weighted = (counts > 3) & closes[ends - 1] & opens[np.maximum(ends - 3, 0)]
    weights = _weights(tokens, ends - 2, weighted, lines)
    counts = counts - 3 * weighted
    sparse = opens[starts] & closes[starts + counts - 1]

    # Without its weight and braces, a dense row has values, and a sparse one index-value pairs.
    counts = counts - 2 * sparse
    offsets = np.arange(len(tokens)) - (starts + sparse)[row_of]
    inside = (offsets >= 0) & (offsets < counts[row_of])
    _refuse(inside & (opens | closes), lines, row_of, "a brace is out of place or not closed")
    _check_counts(counts, sparse, width, lines)

    at = np.flatnonzero(inside & (~sparse[row_of] | (offsets % 2 == 1)))
    rows, columns = row_of[at], offsets[at]
    paired = sparse[rows]
    columns[paired] = _indices(tokens.gather(at[paired] - 1), rows[paired], width, lines)
    return Entries(rows, columns, tokens.gather(at), lines, weights, bool(sparse.all()))


def _tokenise(numbered: list[tuple[int, str]]) -> tuple[pl.Series, Indices, Indices]:
    """The tokens of all the rows, how many each row has, and each row's line number."""
    text = pl.Series([line for _, line in numbered], dtype=pl.String)
    if text.str.contains(r"""[ \t{}%'"]|,,|^,|,$""").any():
        tokens = text.str.extract_all(TOKEN)
        tokens = tokens.list.filter(~pl.element().str.starts_with("%"))
    else:
        tokens = text.str.split(",")
    counts = tokens.list.len().to_numpy().astype(np.int64)
    lines = np.array([number for number, _ in numbered])
    return tokens.explode().rechunk(), counts, lines


def _refuse(bad: Mask, lines: Indices, row_of: Indices, problem: str) -> None:
    if bad.any():
        raise InputError(f"line {lines[row_of[bad.argmax()]]}: {problem}")


def _weights(
    tokens: pl.Series, at: Indices, weighted: Mask, lines: Indices
) -> NDArray[np.float64] | None:
    if not weighted.any():
        return None
    weights = np.ones(len(lines))
    weights[weighted] = tokens.gather(at[weighted]).cast(pl.Float64, strict=False).to_numpy()
    bad = ~(np.isfinite(weights) & (weights >= 0))
    _refuse(bad, lines, np.arange(len(lines)), "the weight must be a number, zero or more")
    return weights


def _check_counts(counts: Indices, sparse: Mask, width: int, lines: Indices) -> None:
    unpaired = sparse & (counts % 2 == 1)
    _refuse(unpaired, lines, np.arange(len(lines)), "a sparse row needs pairs of index and value")
    if (wrong := ~sparse & (counts != width)).any():
        row = wrong.argmax()
        raise InputError(
            f"line {lines[row]} has {counts[row]} value(s) for {width} attribute(s); "
            "a value with spaces needs quotes, and a missing one is written ?"
        )


def _indices(tokens: pl.Series, rows: Indices, width: int, lines: Indices) -> Indices:
    indices: Indices = tokens.cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
    outside = (indices < 0) | (indices >= width)
    _refuse(outside, lines, rows, f"an index must be a whole number from 0 to {width - 1}")
    cells = np.sort(rows * width + indices)
    _refuse(cells[1:] == cells[:-1], lines, cells // width, "an index is repeated")
    return indices


def datasets(source: Source, request: Request) -> Iterator[Dataset]:
    blocks = map(iter, source.numbered_lines())
    current: Iterator[tuple[int, str]] = iter(())
    relation, attributes = read_header(chain.from_iterable((current := block) for block in blocks))
    model_has_labels = request.multi_label and bool(request.classes)
    are_needed = request.needs_labels and not (request.targets or model_has_labels)
    labels = declared_labels(relation, [a.name for a in attributes], source.origin, are_needed)
    if not labels and not model_has_labels:
        request = request.with_targets([attributes[-1].name])
    request = request.with_targets(labels)
    asked = set(map(names.fold, request.names))
    other_labels = [name for name in labels if names.fold(name) not in asked]
    request = replace(request, drop=[*request.drop, *other_labels])
    rows = map(without_comments, chain([current], blocks))  # The header ends inside a block.
    for batch in request.batches(rows, "there are no rows below @data"):
        entries = read_entries(batch, len(attributes))
        data = _as_matrix(attributes, entries, request) or _as_table(attributes, entries, request)
        classes = next((list(a.values) for a in attributes if a.name == data.target), None)
        yield replace(data, declared_classes=classes or None)


def _as_table(attributes: list[Attribute], entries: Entries, request: Request) -> Dataset:
    names.check_size(len(attributes), len(entries.lines) if entries.all_sparse else 0)
    order = np.argsort(entries.columns.astype(np.min_scalar_type(len(attributes))), kind="stable")
    ends = np.bincount(entries.columns, minlength=len(attributes)).cumsum()
    groups = np.split(order, ends[:-1])
    columns = {a.name: _column(a, entries, at) for a, at in zip(attributes, groups, strict=True)}
    table = Table(pl.DataFrame(columns), pl.Series(entries.lines), weights=entries.weights)
    return to_dataset(table, request, conventions_for(request))


def _as_matrix(attributes: list[Attribute], entries: Entries, request: Request) -> Dataset | None:
    """The data as a sparse matrix, or None unless all rows are sparse and features are 0 or 1."""
    types = request.types or {}
    overruled = request.text or request.options.categories or request.options.numbers
    if overruled or set(types.values()) - {"flag"} or not entries.all_sparse:
        return None
    from scipy.sparse import csr_matrix

    all_names = [attribute.name for attribute in attributes]
    found = names.resolve([*request.names, *request.drop], all_names)
    left_out = {found[name] for name in (*request.targets, *request.drop)}
    if request.types is not None:  # Prediction does not need the class, which is rarely 0 or 1.
        left_out |= set(all_names) - {found[name] for name in types}
    kept = np.array([name not in left_out for name in all_names])
    features = [attribute for attribute in attributes if attribute.name not in left_out]
    at = np.flatnonzero(kept[entries.columns])
    values = entries.tokens.gather(at).str.strip_chars("'\"").cast(pl.Float64, strict=False)
    binary = all(a.kind == "numeric" or a.values == ("0", "1") for a in features)
    if not (binary and values.fill_null(-1).is_in([0.0, 1.0]).all()):
        return None

    ones = at[values.to_numpy() == 1]
    places = entries.rows[ones], (kept.cumsum() - 1)[entries.columns[ones]]
    X = csr_matrix((np.ones(len(ones), np.int8), places), (len(entries.lines), len(features)))
    asked_as = {found[name]: name for name in types}
    named = [asked_as.get(a.name, a.name) for a in features]
    if not request.targets:
        return Dataset(X, named, weights=entries.weights)
    positions = (all_names.index(found[name]) for name in request.targets)
    columns = {
        all_names[k]: _column(attributes[k], entries, np.flatnonzero(entries.columns == k))
        for k in positions
    }
    table = Table(pl.DataFrame(columns), pl.Series(entries.lines))
    labelled, rows = labels_of(table, request, conventions_for(request))
    weights = None if entries.weights is None else entries.weights[rows]
    return replace(labelled, X=X[rows], feature_names=named, weights=weights)


def _column(attribute: Attribute, entries: Entries, at: Indices) -> pl.Series:
    """The attribute's value in every row, given the positions of its entries."""
    rows, text = entries.rows[at], _unquoted(entries.tokens.gather(at))
    values, expected = _typed(attribute, text)
    if (misfits := values.is_null() & text.is_not_null()).any():
        row = first(misfits)
        raise InputError(
            f"line {entries.lines[rows[row]]}, column {names.shown(attribute.name)}: "
            f"{names.shown(text[row])} is not {expected}"
        )
    values = values.fill_nan(None) if values.dtype.is_float() else values
    if len(rows) == len(entries.lines):
        return values
    source = np.full(len(entries.lines), len(rows))
    source[rows] = np.arange(len(rows))
    return values.append(_omitted(attribute).cast(values.dtype)).gather(source)


def _omitted(attribute: Attribute) -> pl.Series:
    """What a sparse row means by leaving a value out: zero, or the first declared value."""
    if attribute.kind in ("numeric", "date"):
        return pl.Series([0])
    return pl.Series(attribute.values[:1] or [None], dtype=pl.String)


def _unquoted(tokens: pl.Series) -> pl.Series:
    if (missing := tokens == "?").any():
        tokens = tokens.set(missing, None)
    quoted = tokens.filter(tokens.str.head(1).is_in(QUOTES)).unique()
    if quoted.is_empty():
        return tokens
    return tokens.replace(quoted.to_list(), [unquote(token) for token in quoted])


def _typed(attribute: Attribute, text: pl.Series) -> tuple[pl.Series, str]:
    """The values, with null where one does not fit, and their type's name for a message."""
    if attribute.kind == "numeric":
        floats, whole = text.cast(pl.Float64, strict=False), text.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == floats.null_count() else floats, "a number"
    if attribute.kind == "nominal":
        values = cells.documents(text, keep_empty=True).cast(
            pl.Enum(attribute.values), strict=False
        )
        return values, "one of the declared values"
    if attribute.kind == "date":
        return _dates(text, attribute), "a date in the declared format"
    return text, "a string"


def _dates(text: pl.Series, attribute: Attribute) -> pl.Series:
    pattern = attribute.date_format
    # Java fills in the fields that a format lacks.
    for fields, filler in (("Yy", "1970"), ("mbB", "1"), ("d", "1"), ("HI", "0"), ("M", "0")):
        if not any(f"%{field}" in attribute.date_format for field in fields):
            pattern, text = f"{pattern} %{fields[0]}", text + f" {filler}"
    try:
        times = text.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:
        raise InputError(f"the date format of {names.shown(attribute.name)} is invalid") from None
    has_time = "%H" in attribute.date_format or "%I" in attribute.date_format
    return times.dt.replace_time_zone(None) if has_time else times.dt.date()
