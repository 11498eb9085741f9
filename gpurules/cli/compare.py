"""``gpurules compare``."""

import json
import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpurules.cli import options, terminal
from gpurules.cli.data import fit_parameters
from gpurules.cli.folds import Count, Group, Time, read_in_folds
from gpurules.cli.learners import REGRESSOR, make_estimator, text_columns
from gpurules.cli.scores import AsJson
from gpurules.errors import InputError
from gpurules.readers.options import ReadOptions

if TYPE_CHECKING:
    from gpurules.evaluation.metrics.folds import Trial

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
    from gpurules.evaluation.metrics import folds as validation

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

    from gpurules.encoding.targets import encode_targets

    if encode_targets(y).form == "single":
        return estimators
    able = {name: e for name, e in estimators.items() if get_tags(e).classifier_tags.multi_label}
    left_out = ", ".join(name for name in estimators if name not in able)
    terminal.note(f"Left out, since they take one label a row: {left_out}")
    return able


def _as_json(trials: dict[str, "Trial"]) -> str:
    records = [
        {"learner": name, "seconds": seconds} | summary.to_dict()
        for name, (summary, seconds) in trials.items()
    ]
    return json.dumps(records, ensure_ascii=False)


def _as_table(trials: dict[str, "Trial"]) -> str:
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
