"""``predict``, which streams a file through a model and writes CSV."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from gpurules.cli import options
from gpurules.cli.cluster import ClusterOptions, in_order
from gpurules.cli.data import aligned, batches, text_column
from gpurules.cli.options import option, switch
from gpurules.cli.terminal import check_output, write
from gpurules.errors import InputError
from gpurules.readers import Dataset

if TYPE_CHECKING:
    from gpurules.prediction.census import Census
    from gpurules.prediction.predictor import Predictor
    from gpurules.rule_set import RuleSet

_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True, kw_only=True)
class ExtraColumns:
    """The options that add columns after the prediction."""

    proba: Annotated[bool, switch("--proba", "Add a column p(LABEL) for each class.")] = False
    points: Annotated[
        bool, switch("--points", "Add the points or, if they are scaled, the score.")
    ] = False
    reasons: Annotated[int | None, option("N", "Add the N strongest reasons for the label.")] = None
    score: options.ScoreOptions

    @property
    def scaling(self) -> tuple[float | None, ...]:
        return self.score.base, self.score.odds, self.score.pdo

    def check(self, rules: "RuleSet") -> None:
        from gpurules.prediction.attribution import checked_reasons

        if self.score.label is not None and not self.points and self.reasons is None:
            raise InputError("--label goes with --points or --reasons")
        if any(value is not None for value in self.scaling) and not self.points:
            raise InputError("--base, --odds and --pdo go with --points")
        if self.points:
            rules.require_classes("points")
        if self.reasons is not None:
            checked_reasons(self.reasons)

    def columns(self, predictor: "Predictor", X: object) -> Iterator[tuple[str, Iterable[str]]]:
        """Yield the name and the cells of each extra column."""
        from gpurules.prediction.census import Census
        from gpurules.prediction.points import Scaling, chosen_label, points_among, positive_label

        # Predicting the labels has counted the values for the warnings, so this census is unused.
        model, census = predictor.model, Census(predictor.expected)
        if self.proba:
            by_class = zip(
                model.classes, predictor.predict_proba(X, census).T.tolist(), strict=True
            )
            yield from ((f"p({label})", map(repr, values)) for label, values in by_class)
        is_one_label = self.score.label is not None or positive_label(model) is not None
        if self.points:
            totals = predictor.totals(X, census)
            for label in [chosen_label(model, self.score.label)] if is_one_label else model.classes:
                scaling = Scaling.of(model, label, *self.scaling)
                name = "points" if scaling.asked is None else "score"
                values = scaling.total(points_among(model, totals, label)).tolist()
                yield name if is_one_label else f"{name}({label})", map(repr, values)
        if self.reasons is not None:
            from gpurules.evaluation.explaining.contributions import strongest_reasons

            rows = strongest_reasons(model, X, self.score.label, self.reasons)
            for n in range(self.reasons):
                yield f"reason_{n + 1}", [row[n] if n < len(row) else "" for row in rows]


def predict(
    model: options.ModelFile,
    data: options.DataFile,
    text: options.OtherText = None,
    *,
    extra: ExtraColumns,
    keep: Annotated[
        list[str] | None, option("COLUMN", "Copy a column, such as an identifier. Repeatable.")
    ] = None,
    cluster: ClusterOptions,
    output: Annotated[Path | None, options.output("FILE", "Write the CSV here.")] = None,
    reading: options.UnlabelledReading,
) -> None:
    """Write a CSV with the prediction for each row and, if asked, its score and reasons."""
    from gpurules.prediction.census import Census, Expectation
    from gpurules.rule_set import load

    files = cluster.files(data)
    check_output(output, model, *files)
    rules = load(model)
    text = text_column(rules, text, data)
    read = partial(batches, rules=rules, text=text, reading=reading, keep=keep or [])
    extra.check(rules)
    guard = str if output is None else for_spreadsheet
    chunks_of = partial(_chunks, read=read, rules=rules, extra=extra, guard=guard)
    # A batch of a sorted file may lack a category that the file has, so warnings wait for the end.
    census = Census(Expectation(rules))
    with cluster.connection() as running:
        chunks: Iterable[_Chunk]
        if running is None:
            chunks = chunks_of(data)
        else:
            chunks = chain.from_iterable(in_order(running, files, partial(_listed, chunks_of)))
        write(_under_one_header(chunks, census), output)
    census.warn()


def for_spreadsheet(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    is_formula = _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


class _Chunk(NamedTuple):
    """One batch as CSV text, with the counts of its values for the warnings."""

    header: str
    lines: str
    census: "Census"


def _chunks(
    file: Path,
    read: Callable[[Path], Iterable[Dataset]],
    rules: "RuleSet",
    extra: ExtraColumns,
    guard: Callable[[str], str],
) -> Iterator[_Chunk]:
    """Predict a file batch by batch. ``guard`` is applied to every cell of text."""
    from gpurules.prediction.census import Census
    from gpurules.prediction.predictor import Predictor

    cell = lru_cache(4096)(lambda value: _quoted(guard(value)))
    prepared = Predictor(rules)
    for batch in _loading_kernels(read(file)):
        model = aligned(rules, batch)
        predictor = prepared if model is rules else Predictor(model)
        census = Census(prepared.expected)
        columns: list[tuple[str, Iterable[str]]] = []
        if batch.files is not None:
            columns.append(("file", map(cell, batch.files)))
        for name, values in (batch.kept or {}).items():
            columns.append((name, ("" if v is None else cell(v) for v in values.cast(str))))
        labels = _spelled(rules, predictor.predict(batch.X, census))
        columns.append(("prediction", map(cell, labels)))
        for name, texts in extra.columns(predictor, batch.X):
            is_text = name.startswith("reason_")
            columns.append((name, (text and cell(text) for text in texts) if is_text else texts))
        names, cells = zip(*columns, strict=True)
        if len(set(names)) < len(names):
            raise InputError(f"--keep names {max(names, key=names.count)!r}, which the output has")
        lines = "".join(",".join(row) + "\n" for row in zip(*cells, strict=True))
        yield _Chunk(",".join(map(cell, names)) + "\n", lines, census)


def _loading_kernels(datasets: Iterable[Dataset]) -> Iterator[Dataset]:
    """Pass the batches on, and load Numba once the text read so far is enough to repay that."""
    from gpurules.encoding.placement import pay_for

    n_bytes = 0
    for batch in datasets:
        if batch.text_column is not None:
            documents: Any = batch.X
            n_bytes += documents.estimated_size()
            if pay_for(n_bytes):
                import_module("gpurules.encoding.text.compiled")
        yield batch


def _listed(chunks_of: Callable[[Path], Iterable[_Chunk]], file: Path) -> list[_Chunk]:
    """A worker cannot send a generator back, so it sends a list."""
    return list(chunks_of(file))


def _under_one_header(chunks: Iterable[_Chunk], census: "Census") -> Iterator[str]:
    """The header waits for the first batch, so bad input prints nothing."""
    for number, chunk in enumerate(chunks):
        census.merge(chunk.census)
        yield chunk.lines if number else chunk.header + chunk.lines


def _spelled(rules: "RuleSet", predictions: Any) -> list[str]:
    """Spell each row's label or, for a multi-label model, its JSON array of labels."""
    from gpurules.evaluation.metrics.labels import label_sets

    if rules.label_form == "single":
        return [str(label) for label in predictions.tolist()]
    rows = label_sets(predictions, rules.classes, rules.label_form)
    return [json.dumps(labels, ensure_ascii=False) for labels in rows]


def _quoted(cell: str) -> str:
    """Quote a CSV field if needed, also for a semicolon or tab, at which spreadsheets split."""
    plain = cell and not re.search(r'[",;\t\r\n]', cell)
    return cell if plain else '"' + cell.replace('"', '""') + '"'
