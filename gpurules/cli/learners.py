"""From ``--learner``, ``--set`` and ``--backend`` to an estimator, and from that to a fit."""

import ast
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpurules.cli import terminal
from gpurules.errors import InputError
from gpurules.readers import Dataset
from gpurules.readers.options import flag

if TYPE_CHECKING:
    from gpurules.rule_set import RuleSet

REGRESSOR = "regressor"
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_LABELS = ("positive", "abstain")
_MAPPINGS = ("costs", "monotone")


def make_estimator(
    learner: str | None,
    settings: Sequence[str],
    backend: str,
    *,
    initial_rules: Path | None = None,
    start_from: Path | None = None,
    forbid: Sequence[str] | None = None,
    texts: Sequence[str] | None = None,
    numbers: Sequence[str] | None = None,
) -> Any:
    """An estimator whose parameters are checked, so that a slip costs no reading of the data."""
    from gpurules.estimators import DEFAULT_LEARNER, OTHER_NAMES

    # A file is loaded once, since it may be a pipe and cross-validation fits many times.
    load = cache(partial(_load, learner=learner))
    given = map(load, filter(None, [initial_rules, start_from]))
    name = learner or (DEFAULT_LEARNER if all(m.policy.has_classes for m in given) else REGRESSOR)
    name, learners = OTHER_NAMES.get(name, name), _learners()
    if name not in learners:
        raise InputError(f"unknown learner {name!r}; choose from {', '.join(sorted(learners))}")
    estimator = learners[name](backend=backend)
    known = estimator.get_params()
    for parameter, value in map(read_setting, settings):
        if parameter not in known:
            raise InputError(
                f"the learner {name} has no parameter {parameter!r}; it has {', '.join(known)}"
            )
        estimator.set_params(**{parameter: value})
    steering = {"initial_rules": initial_rules, "start_from": start_from, "forbid": forbid}
    for parameter, value in steering.items():
        if value:
            _require_steerable(estimator, name, parameter)
            estimator.set_params(**{parameter: load(value) if isinstance(value, Path) else value})
    if texts:
        estimator.set_params(text_columns=[*text_columns(estimator), *texts])
    if numbers:
        estimator.set_params(number_columns=[*_named(estimator, "number_columns"), *numbers])
    estimator.check_parameters()
    return estimator


def takes_quantity(estimator: Any, learner: str | None) -> bool | None:
    """Whether the target is to be read as a quantity, or None if that is left to the data."""
    from sklearn.base import is_regressor

    if is_regressor(estimator):
        return True
    return None if learner is None and estimator.start_from is None else False


def suited_to(
    dataset: Dataset, estimator: Any, learner: str | None, make: Callable[[str], Any]
) -> Any:
    """The estimator or, if no learner was named and the target has fractions, a regressor."""
    from gpurules.encoding.labels.targets import check_classes, encode_targets
    from gpurules.readers.labels import distinct_numbers

    if takes_quantity(estimator, learner) is not None:
        return estimator
    if dataset.is_quantity:
        terminal.note("The target has fractions, so the learner is regressor.")
        return make(REGRESSOR)
    # The learner sees a text file's labels as text, and could not tell them from a quantity.
    if isinstance(dataset.y, list) and (numbers := distinct_numbers(dataset)):
        check_classes(replace(encode_targets(numbers), n_rows=len(dataset.y)))
    return estimator


def text_columns(*estimators: Any) -> list[str]:
    """The columns that the file's reader must leave as text, since these learners take them so."""
    return sorted(set().union(*(_named(own, "text_columns") for own in estimators)))


def _named(estimator: Any, parameter: str) -> Collection[str]:
    from gpurules.estimators.parameters import read_names

    return read_names(parameter, getattr(estimator, parameter), "column names")


def _learners() -> dict[str, Any]:
    from gpurules.estimators import LEARNERS, RuleRegressor

    return {**LEARNERS, REGRESSOR: RuleRegressor}


def _load(path: Path, learner: str | None) -> "RuleSet":
    """This text may lack a default, and then only the learner tells that +1 is an amount."""
    from gpurules.rule_set import RuleSet
    from gpurules.rules import storage

    rules = RuleSet(**storage.load(path, False, "sum" if learner == REGRESSOR else None).fields())
    rules._warn_of_stale_counts()
    return rules


def _require_steerable(estimator: Any, learner: str, parameter: str) -> None:
    known = estimator.get_params()
    if parameter not in known:
        able = [name for name, kind in _learners().items() if parameter in kind().get_params()]
        raise InputError(
            f"the learner {learner} does not take {flag(parameter)}; "
            f"give --learner {' or '.join(able)}"
        )
    if known[parameter]:
        raise InputError(f"give either {flag(parameter)} or --set {parameter}, not both")


def timed_fit(estimator: Any, X: Any, y: Any, **extras: Any) -> str:
    """Fit under a progress bar, and describe the model's size, the backend and the time."""
    from gpurules.learners.search import reporting

    start = time.perf_counter()
    with terminal.progress_bar("Learning") as advance, reporting(advance):
        estimator.fit(X, y, **extras)
    seconds = time.perf_counter() - start
    rules = terminal.counted(len(estimator.rules_), "rule")
    conditions = terminal.counted(estimator.rules_.size, "condition")
    rows = terminal.counted(X.shape[0] if hasattr(X, "shape") else len(X), "row")
    return f"{rules} with {conditions} from {rows} in {seconds:.2f} s; backend {estimator.backend_}"


def read_setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, not {text!r}")
    if name in _LABELS and not value.startswith(("'", '"')):
        return name, value  # The learner matches its spelling, so that none can be a label.
    if name in _MAPPINGS and ":" in value and isinstance(_value(value), str):
        # The short form bad:5,good:1 is also what a shell leaves of unquoted {"bad":5}.
        pairs = (pair.rpartition(":") for pair in value.strip("{}").split(","))
        return name, {key.strip(): _value(number.strip()) for key, _, number in pairs}
    return name.replace("-", "_"), _value(value)


def _value(text: str) -> Any:
    """A Python literal, a word for true, false or none, or else the text itself."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
