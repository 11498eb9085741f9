"""A row as it is shown beside its rules, with the words and cells that they test marked."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gpurules.backends.arrays.device import HOST
from gpurules.encoding.inputs import Table, as_documents, read_input
from gpurules.encoding.inputs.cells import Coded, from_microseconds
from gpurules.evaluation.explaining.explanation import Explanation, abridged, nearest_blocks
from gpurules.evaluation.explaining.highlighting import Document, Mark, Piece, excerpt
from gpurules.prediction.masks.evaluator import column_positions, documents_in
from gpurules.rules import Condition, Model
from gpurules.rules.conditions import expanded
from gpurules.rules.rule import Label
from gpurules.rules.spelling import spell_name, spell_value
from gpurules.rules.tokeniser import Tokeniser

_FEWEST_COLUMNS = 6
"""A row shows at least this many cells. If fewer are marked, other tested columns are added."""
_LONGEST_VALUE = 200


class Request(NamedTuple):
    """A row to show, with the conditions to mark in it as matching and as blocking."""

    row: int
    met: Sequence[Condition]
    blockers: Sequence[Condition] = ()
    points: Mapping[Condition, float] = {}
    """The points that each condition of ``met`` has earned, if the marks are to show them."""

    @classmethod
    def explaining(
        cls, row: int, explanation: Explanation, keep: Collection[Label] = ()
    ) -> "Request":
        """Mark the conditions of the rules that the explanation lists, strongest first."""
        listed, _ = abridged(explanation, keep)
        matched = sorted(listed.matched, key=lambda match: -abs(match.rule.points))
        blockers = [c for block in nearest_blocks(explanation) for c in block.by]
        return cls(row, [c for match in matched for c in explanation.met(match.rule)], blockers)

    def points_of(self, column: str) -> float:
        return math.fsum(n for c, n in self.points.items() if c.subject == column)

    def marked(self) -> list[tuple[Condition, Mark]]:
        """Alternate matching and blocking conditions, so that a short excerpt shows both kinds."""
        turns = itertools.chain.from_iterable(
            itertools.zip_longest(expanded(self.met), self.blockers)
        )
        return [(c, "blocking" if c in self.blockers else "matched") for c in turns if c]


class Field(NamedTuple):
    name: str | None
    """The name of the column, or None for a document or a matrix."""
    pieces: list[Piece]

    def __str__(self) -> str:
        text = "".join(piece.text for piece in self.pieces)
        return text if self.name is None else f"{self.name} = {text}"


def excerpts(model: Model, X: Any, requests: Sequence[Request], words: int) -> list[list[Field]]:
    """Make the fields to show for each request, with about ``words`` words of each text."""
    data, schema = read_input(X), model.schema
    tokeniser = schema.tokeniser or Tokeniser()
    if schema.kind == "text":
        texts = documents_in(data, schema).texts
        return [[Field(None, p)] for p in _passages(texts, None, tokeniser, requests, words)]
    if not isinstance(data, Table):
        return [
            [
                Field(None, [Piece(spell_name(name), mark, request.points_of(name))])
                for name, mark in _terms(request).items()
            ]
            for request in requests
        ]
    fields: list[list[Field]] = [[] for _ in requests]
    asked_by = defaultdict(list)
    mentioned = {c.subject: c for rule in model for c in expanded(rule.conditions)}
    for k, request in enumerate(requests):
        tested = dict.fromkeys(c.subject for c, _ in request.marked())
        names = list(tested | dict.fromkeys(itertools.islice(mentioned, _FEWEST_COLUMNS)))
        for name in names[: max(len(tested), _FEWEST_COLUMNS)]:
            asked_by[name].append(k)
    position_of = column_positions(schema, list(mentioned.values()), data.width, data.names)
    for column in (column for column in schema.columns if column.name in asked_by):
        name, position = column.name, position_of[column.name]
        asking = [requests[k] for k in asked_by[name]]
        shown: Iterable[list[Piece]]
        if column.type == "text":
            texts = as_documents(data.device, name, data.cells(position, name)).texts
            shown = _passages(texts, name, tokeniser, asking, words)
        else:
            shown = _values(data, position, name, asking)
        for k, pieces in zip(asked_by[name], shown, strict=True):
            fields[k].append(Field(spell_name(name), pieces))
    return fields


def _terms(request: Request, column: str | None = None) -> dict[str, Mark]:
    """List the terms to mark in a column of text, or in the document if ``column`` is None."""
    found = ((c, mark) for c, mark in request.marked() if not c.negated and c.column == column)
    return {term: mark for c, mark in found for term in c.terms}


def _passages(
    texts: Sequence[str],
    column: str | None,
    tokeniser: Tokeniser,
    requests: Sequence[Request],
    words: int,
) -> list[list[Piece]]:
    """Excerpt the text of each request. A document that many rules quote is split only once."""
    asked_by = defaultdict(list)
    for k, request in enumerate(requests):
        asked_by[request.row].append(k)
    passages = {}
    for row, askers in asked_by.items():
        document = Document(texts[row], tokeniser)
        for k in askers:
            earned = requests[k].points.items()
            points = {c.feature: n for c, n in earned if c.terms and c.column == column}
            passages[k] = excerpt(document, _terms(requests[k], column), words, points)
    return [passages[k] or [Piece("(empty)")] for k in range(len(requests))]


def _values(
    table: Table, position: int, name: str, requests: Sequence[Request]
) -> Iterator[list[Piece]]:
    """Spell the cell of each requested row in a column that is not text, with its mark."""
    with table.device.active():
        cells = table.cells(position, name)
    stored = cells.codes if isinstance(cells, Coded) else HOST.receive(cells.values, table.device)
    for request in requests:
        value = stored[request.row].item()
        if isinstance(cells, Coded):
            value = None if value < 0 else cells.values[value]
        elif math.isnan(value):
            value = None
        elif cells.scale != "number":
            value = from_microseconds(value) if cells.scale == "date" else bool(value)
        text = "(missing)" if value is None else spell_value(value)
        text = text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…"
        marks = {mark for c, mark in request.marked() if c.subject == name}
        mark: Mark = "blocking" if "blocking" in marks else "matched" if marks else ""
        yield [Piece(text, mark, request.points_of(name))]
