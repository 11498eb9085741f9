"""``evaluate`` and ``cv``."""

import json
import time
from typing import TYPE_CHECKING, Annotated

import typer

from gpurules.cli import options, terminal
from gpurules.cli.data import fit_parameters, read_for_scoring, read_labelled
from gpurules.cli.learners import make_estimator, text_columns
from gpurules.readers.options import ReadOptions

if TYPE_CHECKING:
    from gpurules.evaluation import Summary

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
    folds: Annotated[int, typer.Option(min=2, metavar="N", help="The number of folds.")] = 10,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Score a learner by stratified cross-validation."""
    from gpurules.evaluation import cross_validate

    estimator = make_estimator(
        learner, settings or [], backend, initial_rules=initial_rules, forbid=forbid, texts=texts
    )
    dataset = read_labelled(
        data, target, text, reading, drop=drop or [], texts=text_columns(estimator)
    )
    start = time.perf_counter()
    with terminal.progress_bar("Cross-validating") as advance:
        summary = cross_validate(
            estimator,
            dataset.X,
            dataset.y,
            folds,
            classes=dataset.declared_classes,
            progress=advance,
            **fit_parameters(dataset),
        )
    _print(summary, as_json)
    terminal.note(f"{folds} folds in {time.perf_counter() - start:.2f} s")


def _print(summary: "Summary", as_json: bool) -> None:
    terminal.result(json.dumps(summary.to_dict(), ensure_ascii=False) if as_json else summary)
