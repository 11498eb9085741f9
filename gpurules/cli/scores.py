"""``evaluate`` and ``cv``."""

import json
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

import typer

from gpurules.cli import options, terminal
from gpurules.cli.data import fit_parameters, read_for_scoring
from gpurules.cli.folds import Count, Group, Time, read_in_folds
from gpurules.cli.learners import make_estimator, suited_to, takes_quantity, text_columns
from gpurules.printable import counted
from gpurules.readers.options import ReadOptions

if TYPE_CHECKING:
    from gpurules.evaluation import RegressionSummary, Summary

AsJson = Annotated[bool, typer.Option("--json", help="Print the unrounded figures as JSON.")]


@options.reads_data
def evaluate(
    model: options.ModelFile,
    data: options.DataFile,
    target: options.OtherTarget = None,
    text: options.OtherText = None,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Score a model on labelled data."""
    from gpurules import evaluation
    from gpurules.rule_set import load

    rules, dataset = read_for_scoring(data, load(model), target, text, reading)
    _print(evaluation.evaluate(rules, dataset.X, dataset.y, dataset.weights), as_json)


@options.reads_data
def cv(
    data: options.DataFile,
    target: options.Target = None,
    text: options.Text = None,
    texts: options.Texts = None,
    drop: options.Drop = None,
    learner: options.Learner = None,
    settings: options.Settings = None,
    initial_rules: options.InitialRules = None,
    forbid: options.Forbid = None,
    backend: options.Backend = "auto",
    folds: Count = 10,
    group: Group = None,
    time: Time = None,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Score a learner by cross-validation: stratified, by groups, or on later rows."""
    from gpurules.evaluation.metrics.folds import compare

    make = partial(
        make_estimator,
        settings=settings or [],
        backend=backend,
        initial_rules=initial_rules,
        forbid=forbid,
        texts=texts,
        numbers=reading.numbers,
    )
    estimator = make(learner)
    dataset, split = read_in_folds(
        data,
        target,
        text,
        reading,
        drop=drop or [],
        texts=text_columns(estimator),
        folds=folds,
        group=group,
        time=time,
        is_quantity=takes_quantity(estimator, learner),
    )
    estimator = suited_to(dataset, estimator, learner, make)
    extras = fit_parameters(dataset)
    start = perf_counter()
    with terminal.progress_bar("Cross-validating") as advance:
        (trial,) = compare(
            [estimator], dataset.X, dataset.y, split, extras, dataset.declared_classes, advance
        )
    _print(trial.summary, as_json)
    terminal.note(f"{counted(split.n_folds, 'fold')} in {perf_counter() - start:.2f} s")


def _print(summary: "Summary | RegressionSummary", as_json: bool) -> None:
    terminal.result(json.dumps(summary.to_dict(), ensure_ascii=False) if as_json else summary)
