"""``cv`` and ``compare``, the commands that score learners by cross-validation."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any

from gpurules.cli import options, terminal
from gpurules.cli.data import TrainingData, fit_parameters
from gpurules.cli.learners import REGRESSOR, LearnerOptions, text_columns
from gpurules.cli.options import Without, option
from gpurules.errors import InputError
from gpurules.printable import counted
from gpurules.readers import Dataset

if TYPE_CHECKING:
    from gpurules.evaluation.metrics.scoring import Trial
    from gpurules.evaluation.metrics.splitting import Folds

_SETTING_SEPARATOR = re.compile(r",(?=\s*[\w-]+\s*=)")
"""A comma separates settings only if NAME= follows it, since a value may contain commas."""


@dataclass(frozen=True, kw_only=True)
class FoldOptions:
    folds: Annotated[int, option("N", "The number of folds.", min=2)] = 10
    group: Annotated[
        str | None,
        option("COLUMN", "Keep rows with the same value in one fold. No rule may use it."),
    ] = None
    time: Annotated[
        str | None,
        option("COLUMN", "Test only on rows later than the training rows. No rule may use it."),
    ] = None

    def read(self, source: TrainingData, is_quantity: bool | None) -> tuple[Dataset, Folds]:
        """Read the data and divide it into folds. The group and time columns are taken out."""
        from gpurules.evaluation.metrics.splitting import make_folds

        group, time, text, texts = self.group, self.time, source.text, source.texts or []
        named = [name for name in (group, time) if name is not None]
        # If both --text and --texts are given, reading refuses them.
        if not named or (text is not None and texts):
            dataset = source.read(is_quantity=is_quantity)
            return dataset, make_folds(
                dataset.y, self.folds, dataset.declared_classes, stratified=not dataset.is_quantity
            )
        for name in {*(source.target or ()), text, *texts}.intersection(named):
            raise InputError(
                f"the column {name!r} cannot make the folds: it is the target or a text"
            )
        # A group is read as it is spelled, so that 007 is not 7.
        spelled = [name for name in (text, group) if name is not None and name != time]
        drop = [name for name in source.drop or () if name not in named]
        as_table = replace(source, text=None, texts=[*texts, *spelled], drop=drop)
        dataset = as_table.read(is_quantity=is_quantity)
        groups, times = (None if name is None else _column(dataset, name) for name in (group, time))
        frame: Any = dataset.X
        rest = frame.drop({column.name for column in (groups, times) if column is not None})
        if not rest.width:
            raise InputError("no column is left to learn from")
        dataset = replace(dataset, X=rest if text is None else rest[text])
        return dataset, make_folds(
            dataset.y, self.folds, groups=groups, times=times, stratified=not dataset.is_quantity
        )


def cv(
    source: TrainingData,
    learning: Annotated[LearnerOptions, Without({"start_from"})],
    folding: FoldOptions,
    as_json: options.AsJson = False,
) -> None:
    """Score a learner by cross-validation: stratified, by groups, or on later rows."""
    estimator = learning.estimator(source)
    columns = replace(source, texts=text_columns(estimator))
    dataset, folds = folding.read(columns, learning.takes_quantity(estimator))
    estimator = learning.suited_to(dataset, estimator, source)
    start = perf_counter()
    (trial,) = _trials("Cross-validating", [estimator], dataset, folds)
    terminal.text_or_json(trial.summary, as_json)
    terminal.note(f"{counted(folds.n_folds, 'fold')} in {perf_counter() - start:.2f} s")


def compare(
    source: TrainingData,
    *,
    learner: Annotated[
        list[str] | None,
        option(
            "NAME[:NAME=VALUE,...]",
            "A learner, such as olex or ripper:negation=true. Repeatable. By default, all.",
        ),
    ] = None,
    strategy: Annotated[
        list[str] | None, option("NAME", "The negation learner with this strategy. Repeatable.")
    ] = None,
    settings: Annotated[
        list[str] | None, options.setting("Set it in each learner that has it.")
    ] = None,
    backend: options.Backend = "auto",
    folding: FoldOptions,
    as_json: options.AsJson = False,
) -> None:
    """Cross-validate several learners on the same folds, and print them side by side."""
    from sklearn.base import is_regressor

    from gpurules.estimators import LEARNERS

    chosen = [*(learner or []), *[f"negation:strategy={name}" for name in strategy or []]]
    estimators = _estimators(chosen or list(LEARNERS), settings or [], backend, source)
    if len(kinds := set(map(is_regressor, estimators.values()))) > 1:
        raise InputError(
            "a regressor and a classifier do not compare: they have no score in common"
        )
    columns = replace(source, texts=text_columns(*estimators.values()))
    dataset, folds = folding.read(columns, is_quantity=True in kinds if chosen else None)
    if not chosen and dataset.is_quantity:
        estimators = _estimators([REGRESSOR], settings or [], backend, source)
    elif not chosen:
        estimators = _able_to_learn(estimators, dataset.y)
    results = _trials("Comparing", estimators.values(), dataset, folds)
    trials = dict(zip(estimators, results, strict=True))
    if as_json:
        terminal.json_result(
            [
                {"learner": name, "seconds": t.seconds} | t.summary.to_dict()
                for name, t in trials.items()
            ]
        )
    else:
        terminal.result(_as_table(trials))


def _column(dataset: Dataset, name: str) -> Any:
    from gpurules.readers.names import resolve

    frame: Any = dataset.X
    if not hasattr(frame, "columns"):
        raise InputError("--group and --time name a column of a table, but the data is no table")
    return frame[resolve([name], frame.columns)[name]]


def _trials(title: str, estimators: Collection[Any], dataset: Dataset, folds: Folds) -> list[Trial]:
    from gpurules.evaluation.metrics.scoring import run_trials

    extras, classes = fit_parameters(dataset), dataset.declared_classes
    with terminal.progress_bar(title) as advance:
        return run_trials(list(estimators), dataset.X, dataset.y, folds, extras, classes, advance)


def _estimators(
    chosen: Sequence[str], shared: Sequence[str], backend: str, source: TrainingData
) -> dict[str, Any]:
    """Make each learner with the shared settings that it has, then those after its colon."""
    estimators, unused = {}, list(shared)
    for description in chosen:
        name, _, specific = (part.strip() for part in description.partition(":"))
        learning = LearnerOptions(learner=name, backend=backend)
        known = learning.estimator().get_params()
        applying = [s for s in shared if s.partition("=")[0].strip().replace("-", "_") in known]
        unused = [setting for setting in unused if setting not in applying]
        applying += _SETTING_SEPARATOR.split(specific) if specific else []
        estimators[description] = replace(learning, settings=applying).estimator(source)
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
