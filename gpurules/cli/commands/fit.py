"""``fit``."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from gpurules.cli import cluster, options, terminal
from gpurules.cli.data import (
    fit_parameters,
    note_understood,
    read_for_scoring,
    read_labelled,
    with_notations,
    without_ignored_warning,
)
from gpurules.cli.learners import make_estimator, suited_to, takes_quantity, text_columns, timed_fit
from gpurules.cli.terminal import check_output
from gpurules.readers.options import ReadOptions


@options.reads_data
def fit(
    data: options.DataFile,
    target: options.Target = None,
    text: options.Text = None,
    texts: options.Texts = None,
    drop: options.Drop = None,
    learner: options.Learner = None,
    settings: options.Settings = None,
    initial_rules: options.InitialRules = None,
    start_from: options.StartFrom = None,
    forbid: options.Forbid = None,
    backend: options.Backend = "auto",
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model here.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Learn rules from labelled data, and print them."""
    from gpurules.backends.engine.selection import check_name

    connection = cluster.wanted(scheduler, workers)
    files = [data] if connection is None else cluster.files_of(data)
    if output is not None:
        check_output(output, *files, *filter(None, [initial_rules, start_from]))
    # Other machines may have a backend that this one lacks.
    checked_here = backend if scheduler is None else "auto"
    make = partial(
        make_estimator,
        settings=settings or [],
        backend=checked_here,
        initial_rules=initial_rules,
        start_from=start_from,
        forbid=forbid,
        texts=texts,
        numbers=reading.numbers,
    )
    estimator = make(learner)
    if checked_here != backend:
        check_name(backend)
    if start_from is not None:
        target, text = _as_before(estimator, target, text)
    texts = text_columns(estimator)
    read = partial(
        read_labelled,
        target=target,
        text=text,
        reading=reading,
        drop=drop or [],
        texts=texts,
        is_quantity=takes_quantity(estimator, learner),
    )
    with without_ignored_warning(), connection or nullcontext() as running:
        dataset = read(data) if running is None else cluster.read_everywhere(running, files, read)
        estimator = suited_to(dataset, estimator, learner, make)
        if checked_here != backend:
            estimator.set_params(backend=backend)
        report = timed_fit(estimator, dataset.X, dataset.y, **fit_parameters(dataset))
    rules = with_notations(estimator.rules_, dataset)
    if output is not None:
        rules.save(output)  # Before printing, so that `| head` cannot lose the model.
    terminal.result(rules)
    note_understood(dataset, estimator)
    terminal.note(report)


def _as_before(estimator: Any, target: Any, text: str | None) -> tuple[Any, str | None]:
    """The columns of labels and of documents, which are by default those of the earlier model."""
    old = estimator.start_from
    as_text = [column.name for column in old.schema.columns if column.type == "text"]
    if text is None:
        estimator.set_params(text_columns=sorted({*text_columns(estimator), *as_text}) or None)
    is_table = bool(text_columns(estimator))
    return target or old.target, old.schema.text_column if text is None and not is_table else text


@options.reads_data
def recount(
    model: options.ModelFile,
    data: options.DataFile,
    target: options.OtherTarget = None,
    text: options.OtherText = None,
    points: Annotated[
        bool, typer.Option("--points", help="Refit the points or amounts too.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model here.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Renew the counts of a model's rules from labelled data, and print it."""
    from gpurules.rule_set import RuleSet
    from gpurules.rules import storage

    if output is not None:
        check_output(output, model, data)
    given = RuleSet(**storage.load(model).fields())  # `load` would advise a recount.
    rules, dataset = read_for_scoring(data, given, target, text, reading)
    rules = rules.recount(dataset.X, dataset.y, dataset.weights, points=points)
    rules = replace(rules, schema=given.schema, target=given.target or dataset.target)
    if output is not None:
        rules.save(output)
    terminal.result(rules)
