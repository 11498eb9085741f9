"""``predict``."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import lru_cache, partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from gpurules.cli import cluster, options
from gpurules.cli.data import aligned, batches, text_column
from gpurules.cli.terminal import check_output, write
from gpurules.errors import InputError
from gpurules.readers import Dataset, ReadOptions

if TYPE_CHECKING:
    from gpurules.prediction.census import Census
    from gpurules.prediction.predictor import Predictor
    from gpurules.rule_set import RuleSet

_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@options.reads_data
def predict(
    model: options.ModelFile,
    data: options.DataFile,
    text: options.OtherText = None,
    proba: Annotated[
        bool, typer.Option("--proba", help="Add a column p(LABEL) for each class.")
    ] = False,
    points: Annotated[
        bool, typer.Option("--points", help="Add the points or, if they are scaled, the score.")
    ] = False,
    reasons: Annotated[
        int | None, typer.Option(metavar="N", help="Add the N strongest reasons for the label.")
    ] = None,
    label: options.ScoredLabel = None,
    base: options.Base = None,
    odds: options.Odds = None,
    pdo: options.Pdo = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy a column, such as an identifier. Repeatable."),
    ] = None,
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the CSV here.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write a CSV with the prediction for each row and, if asked, its score and reasons."""
    from gpurules.prediction.census import Census, Expectation
    from gpurules.rule_set import load

    connection = cluster.wanted(scheduler, workers)
    files = [data] if connection is None else cluster.files_of(data)
    if output is not None:
        check_output(output, model, *files)
    rules = load(model)
    text = text_column(rules, text, data)
    read = partial(batches, rules=rules, text=text, reading=reading, keep=keep or [])
    settings: dict[str, Any] = {
        "rules": rules,
        "asked": _Asked(proba, points, reasons, label, (base, odds, pdo)).checked(rules),
        "guard": str if output is None else for_spreadsheet,
    }
    # A batch of a sorted file may lack what the whole has, so the whole is judged.
    census = Census(Expectation(rules))
    with connection or nullcontext() as running:
        if running is None:
            chunks = _chunks(read(data), **settings)
        else:
            work = partial(_chunks_of_file, read=read, **settings)
            chunks = chain.from_iterable(cluster.in_order(running, files, work))
        write(_under_one_header(chunks, census), output)
    census.warn()


def for_spreadsheet(cell: str) -> str:
    """``cell``, behind an apostrophe where a spreadsheet would run it as a formula."""
    is_formula = _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


class _Asked(NamedTuple):
    """The columns that follow the prediction."""

    proba: bool
    points: bool
    reasons: int | None
    label: str | None
    scaled: tuple[float | None, ...]
    """The ``base``, ``odds`` and ``pdo`` of a score."""

    def checked(self, rules: "RuleSet") -> "_Asked":
        from gpurules.prediction.attribution import checked_reasons

        if self.label is not None and not self.points and self.reasons is None:
            raise InputError("--label goes with --points or --reasons")
        if any(value is not None for value in self.scaled) and not self.points:
            raise InputError("--base, --odds and --pdo go with --points")
        if self.points:
            rules.require_classes("points")
        if self.reasons is not None:
            checked_reasons(self.reasons)
        return self

    def columns(self, predictor: "Predictor", X: object) -> Iterator[tuple[str, Iterable[str]]]:
        from gpurules.prediction.census import Census
        from gpurules.prediction.points import Scaling, chosen_label, points_among, positive_label

        # The labels have been predicted with the census that warns, so this one is thrown away.
        model, census = predictor.model, Census(predictor.expected)
        if self.proba:
            by_class = zip(
                model.classes, predictor.predict_proba(X, census).T.tolist(), strict=True
            )
            yield from ((f"p({label})", map(repr, values)) for label, values in by_class)
        is_one_label = self.label is not None or positive_label(model) is not None
        if self.points:
            totals = predictor.totals(X, census)
            for label in [chosen_label(model, self.label)] if is_one_label else model.classes:
                scaling = Scaling.of(model, label, *self.scaled)
                name = "points" if scaling.asked is None else "score"
                values = scaling.total(points_among(model, totals, label)).tolist()
                yield name if is_one_label else f"{name}({label})", map(repr, values)
        if self.reasons is not None:
            from gpurules.evaluation.explaining.contributions import strongest_reasons

            rows = strongest_reasons(model, X, self.label, self.reasons)
            for n in range(self.reasons):
                yield f"reason_{n + 1}", [row[n] if n < len(row) else "" for row in rows]


class _Chunk(NamedTuple):
    header: str
    lines: str
    census: "Census"


def _chunks(
    datasets: Iterable[Dataset], rules: "RuleSet", asked: _Asked, guard: Callable[[str], str]
) -> Iterator[_Chunk]:
    """CSV text, a batch at a time."""
    from gpurules.prediction.census import Census
    from gpurules.prediction.predictor import Predictor

    cell = lru_cache(4096)(lambda value: _quoted(guard(value)))
    own = Predictor(rules)
    for batch in _loading_kernels(datasets):
        model = aligned(rules, batch)
        predictor, census = own if model is rules else Predictor(model), Census(own.expected)
        columns: list[tuple[str, Iterable[str]]] = []
        if batch.files is not None:
            columns.append(("file", map(cell, batch.files)))
        for name, values in (batch.kept or {}).items():
            columns.append((name, ("" if v is None else cell(v) for v in values.cast(str))))
        labels = _spelled(rules, predictor.predict(batch.X, census))
        columns.append(("prediction", map(cell, labels)))
        for name, texts in asked.columns(predictor, batch.X):
            is_text = name.startswith("reason_")
            columns.append((name, (text and cell(text) for text in texts) if is_text else texts))
        names, cells = zip(*columns, strict=True)
        if len(set(names)) < len(names):
            raise InputError(f"--keep names {max(names, key=names.count)!r}, which the output has")
        lines = "".join(",".join(row) + "\n" for row in zip(*cells, strict=True))
        yield _Chunk(",".join(map(cell, names)) + "\n", lines, census)


def _loading_kernels(datasets: Iterable[Dataset]) -> Iterator[Dataset]:
    """One batch of text may be too small to earn back loading Numba, where the file is not."""
    from gpurules.encoding.placement import pay_for

    n_bytes = 0
    for batch in datasets:
        if batch.text_column is not None:
            documents: Any = batch.X
            n_bytes += documents.estimated_size()
            if pay_for(n_bytes):
                import_module("gpurules.encoding.text.compiled")
        yield batch


def _chunks_of_file(
    file: Path, read: Callable[[Path], Iterable[Dataset]], **settings: Any
) -> list[_Chunk]:
    return list(_chunks(read(file), **settings))


def _under_one_header(chunks: Iterable[_Chunk], census: "Census") -> Iterator[str]:
    """The header waits for the first batch, so bad input prints nothing."""
    for number, chunk in enumerate(chunks):
        census.merge(chunk.census)
        yield chunk.lines if number else chunk.header + chunk.lines


def _spelled(rules: "RuleSet", predictions: Any) -> list[str]:
    """A label, or for a multi-label model a JSON array of labels, for each row."""
    from gpurules.evaluation.metrics.labels import label_sets

    if rules.label_form == "single":
        return [str(label) for label in predictions.tolist()]
    rows = label_sets(predictions, rules.classes, rules.label_form)
    return [json.dumps(labels, ensure_ascii=False) for labels in rows]


def _quoted(cell: str) -> str:
    """One CSV field. Semicolons and tabs are quoted too, since many spreadsheets split at them."""
    plain = cell and not re.search(r'[",;\t\r\n]', cell)
    return cell if plain else '"' + cell.replace('"', '""') + '"'
