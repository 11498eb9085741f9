"""The options of ``cv`` and ``compare`` that make the folds, and the columns that they name."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpurules.cli import options, terminal
from gpurules.cli.commands.scores import AsJson, print_summary
from gpurules.cli.data import fit_parameters, read_labelled
from gpurules.cli.learners import REGRESSOR, make_estimator, suited_to, takes_quantity, text_columns
from gpurules.errors import InputError
from gpurules.printable import counted
from gpurules.readers import Dataset, ReadOptions

if TYPE_CHECKING:
    from gpurules.evaluation.metrics.splitting import Folds

Count = Annotated[int, typer.Option(min=2, metavar="N", help="The number of folds.")]
Group = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="Keep rows with the same value in one fold. No rule may use it."
    ),
]
Time = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="Test only on rows later than the training rows. No rule may use it."
    ),
]


def read_in_folds(
    path: Path,
    target: Sequence[str] | None,
    text: str | None,
    reading: ReadOptions,
    *,
    drop: Sequence[str],
    texts: Sequence[str],
    folds: int,
    group: str | None,
    time: str | None,
    is_quantity: bool | None,
) -> tuple[Dataset, Folds]:
    """The data to learn from, without the columns ``group`` and ``time``, and its folds."""
    from gpurules.evaluation.metrics.splitting import make_folds

    read = partial(read_labelled, path, target, reading=reading, is_quantity=is_quantity)
    named = [name for name in (group, time) if name is not None]
    if not named or (text is not None and texts):  # The latter is refused there.
        dataset = read(text, drop=drop, texts=texts)
        return dataset, make_folds(
            dataset.y, folds, dataset.declared_classes, stratified=not dataset.is_quantity
        )
    for name in {*(target or ()), text, *texts}.intersection(named):
        raise InputError(f"the column {name!r} cannot make the folds: it is the target or a text")
    # A group is read as it is spelled, so that 007 is not 7.
    spelled = [name for name in (text, group) if name is not None and name != time]
    drop = [name for name in drop if name not in named]
    dataset = read(None, drop=drop, texts=[*texts, *spelled])
    groups, times = (None if name is None else _column(dataset, name) for name in (group, time))
    frame: Any = dataset.X
    rest = frame.drop({column.name for column in (groups, times) if column is not None})
    if not rest.width:
        raise InputError("no column is left to learn from")
    dataset = replace(dataset, X=rest if text is None else rest[text])
    return dataset, make_folds(
        dataset.y, folds, groups=groups, times=times, stratified=not dataset.is_quantity
    )


def _column(dataset: Dataset, name: str) -> Any:
    from gpurules.readers.names import resolve

    frame: Any = dataset.X
    if not hasattr(frame, "columns"):
        raise InputError("--group and --time name a column of a table, but the data is no table")
    return frame[resolve([name], frame.columns)[name]]


if TYPE_CHECKING:
    from gpurules.evaluation.metrics.scoring import Trial

_BEFORE_A_SETTING = re.compile(r",(?=\s*[\w-]+\s*=)")  # a value may have commas of its own


@options.reads_data
def compare(
    data: options.DataFile,
    target: options.Target = None,
    text: options.Text = None,
    texts: options.Texts = None,
    drop: options.Drop = None,
    learner: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[:NAME=VALUE,...]",
            help="A learner, such as olex or ripper:negation=true. Repeatable. By default, all.",
        ),
    ] = None,
    strategy: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The negation learner with this strategy. Repeatable."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="Set it in each learner that has it. Repeatable."
        ),
    ] = None,
    backend: options.Backend = "auto",
    folds: Count = 10,
    group: Group = None,
    time: Time = None,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Cross-validate several learners on the same folds, and print them side by side."""
    from sklearn.base import is_regressor

    from gpurules.estimators import LEARNERS
    from gpurules.evaluation.metrics import scoring as validation

    chosen = [*(learner or []), *[f"negation:strategy={name}" for name in strategy or []]]
    make = partial(
        _estimators, shared=settings or [], backend=backend, texts=texts, numbers=reading.numbers
    )
    estimators = make(chosen or list(LEARNERS))
    if len(kinds := set(map(is_regressor, estimators.values()))) > 1:
        raise InputError(
            "a regressor and a classifier do not compare: they have no score in common"
        )
    texts = text_columns(*estimators.values())
    dataset, split = read_in_folds(
        data,
        target,
        text,
        reading,
        drop=drop or [],
        texts=texts,
        folds=folds,
        group=group,
        time=time,
        is_quantity=True in kinds if chosen else None,
    )
    if not chosen:
        estimators = (
            make([REGRESSOR]) if dataset.is_quantity else _able_to_learn(estimators, dataset.y)
        )
    with terminal.progress_bar("Comparing") as advance:
        trials = validation.compare(
            list(estimators.values()),
            dataset.X,
            dataset.y,
            split,
            fit_parameters(dataset),
            dataset.declared_classes,
            advance,
        )
    named = dict(zip(estimators, trials, strict=True))
    terminal.result(_as_json(named) if as_json else _as_table(named))


def _estimators(
    chosen: Sequence[str],
    shared: Sequence[str],
    backend: str,
    texts: Sequence[str] | None,
    numbers: Sequence[str] | None,
) -> dict[str, Any]:
    """Each learner, with the shared settings that it has, and then with its own."""
    estimators, unused = {}, list(shared)
    for description in chosen:
        name, _, own = (part.strip() for part in description.partition(":"))
        known = make_estimator(name, [], backend).get_params()
        applying = [s for s in shared if s.partition("=")[0].strip().replace("-", "_") in known]
        unused = [setting for setting in unused if setting not in applying]
        applying += _BEFORE_A_SETTING.split(own) if own else []
        estimators[description] = make_estimator(
            name, applying, backend, texts=texts, numbers=numbers
        )
    if unused:
        raise InputError(f"--set {unused[0]}: none of the learners has such a parameter")
    return estimators


def _able_to_learn(estimators: dict[str, Any], y: Any) -> dict[str, Any]:
    from sklearn.utils import get_tags

    from gpurules.encoding.labels.targets import encode_targets

    if encode_targets(y).form == "single":
        return estimators
    able = {name: e for name, e in estimators.items() if get_tags(e).classifier_tags.multi_label}
    left_out = ", ".join(name for name in estimators if name not in able)
    terminal.note(f"Left out, since they take one label a row: {left_out}")
    return able


def _as_json(trials: dict[str, Trial]) -> str:
    records = [
        {"learner": name, "seconds": seconds} | summary.to_dict()
        for name, (summary, seconds) in trials.items()
    ]
    return json.dumps(records, ensure_ascii=False)


def _as_table(trials: dict[str, Trial]) -> str:
    lines: dict[str, list[str]] = {}
    for name, (summary, seconds) in trials.items():
        cells = summary.columns() | {"Rules": f"{summary.rules:.1f}"}
        cells |= {"Conditions": f"{summary.conditions:.1f}", "Seconds a fit": f"{seconds:.3f}"}
        lines |= {"Learner": list(cells), name: list(cells.values())}
    widths = [max(map(len, column)) for column in zip(*lines.values(), strict=True)]
    longest = max(map(len, lines))
    return "\n".join(
        "  ".join([name.ljust(longest), *map(str.rjust, cells, widths)])
        for name, cells in lines.items()
    )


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
    from gpurules.evaluation.metrics.scoring import compare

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
    print_summary(trial.summary, as_json)
    terminal.note(f"{counted(split.n_folds, 'fold')} in {perf_counter() - start:.2f} s")
