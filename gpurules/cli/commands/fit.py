"""``fit`` and ``recount``, the commands that make a model from labelled data."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from gpurules.cli import options, terminal
from gpurules.cli.cluster import ClusterOptions
from gpurules.cli.data import (
    LabelledData,
    TrainingData,
    fit_parameters,
    note_understood,
    with_notations,
    without_ignored_warning,
)
from gpurules.cli.learners import LearnerOptions, text_columns, timed_fit


def fit(
    source: TrainingData,
    learning: LearnerOptions,
    cluster: ClusterOptions,
    output: options.ModelOutput = None,
) -> None:
    """Learn rules from labelled data, and print them."""
    from gpurules.backends.engine.selection import check_name

    files = cluster.files(source.data)
    terminal.check_output(output, *files, learning.initial_rules, learning.start_from)
    # Other machines may have a backend that this one lacks, so only its name is checked here.
    checked = learning if cluster.scheduler is None else replace(learning, backend="auto")
    estimator = checked.estimator(source)
    if checked != learning:
        check_name(learning.backend)
    columns = source if learning.start_from is None else _as_before(source, estimator)
    columns = replace(columns, texts=text_columns(estimator))
    read = partial(columns.read, is_quantity=learning.takes_quantity(estimator))
    with without_ignored_warning(), cluster.dataset(files, read) as dataset:
        estimator = checked.suited_to(dataset, estimator, source)
        if checked != learning:
            estimator.set_params(backend=learning.backend)
        report = timed_fit(estimator, dataset.X, dataset.y, **fit_parameters(dataset))
    rules = with_notations(estimator.rules_, dataset)
    if output is not None:
        rules.save(output)  # Saving comes first, so that `| head` cannot lose the model.
    terminal.result(rules)
    note_understood(dataset, estimator)
    terminal.note(report)


def _as_before(source: TrainingData, estimator: Any) -> TrainingData:
    """Default the columns of labels and of text to those of the model that is being updated."""
    old, text = estimator.start_from, source.text
    if text is None:
        as_text = [column.name for column in old.schema.columns if column.type == "text"]
        estimator.set_params(text_columns=sorted({*text_columns(estimator), *as_text}) or None)
        text = None if estimator.text_columns else old.schema.text_column
    return replace(source, target=source.target or old.target, text=text)


def recount(
    model: options.ModelFile,
    source: LabelledData,
    points: Annotated[bool, options.switch("--points", "Refit the points or amounts too.")] = False,
    output: options.ModelOutput = None,
) -> None:
    """Renew the counts of a model's rules from labelled data, and print it."""
    from gpurules.rule_set import RuleSet
    from gpurules.rules import storage

    terminal.check_output(output, model, source.data)
    given = RuleSet(**storage.load(model).fields())  # `gpurules.load` would advise a recount.
    rules, dataset = source.read_for(given)
    rules = rules.recount(dataset.X, dataset.y, dataset.weights, points=points)
    rules = replace(rules, schema=given.schema, target=given.target or dataset.target)
    if output is not None:
        rules.save(output)
    terminal.result(rules)
