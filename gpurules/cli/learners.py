"""The options that choose a learner and set its parameters, and running its fit."""

import ast
import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from gpurules.cli import options, terminal
from gpurules.cli.data import TrainingData, count_rows
from gpurules.cli.options import option
from gpurules.errors import InputError
from gpurules.printable import counted
from gpurules.readers import Dataset
from gpurules.readers.options import flag

if TYPE_CHECKING:
    from gpurules.rule_set import RuleSet

REGRESSOR = "regressor"
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_LABEL_PARAMETERS = ("positive", "abstain")
_MAPPING_PARAMETERS = ("costs", "monotone")


@dataclass(frozen=True, kw_only=True)
class LearnerOptions:
    learner: Annotated[
        str | None, option("NAME", "The algorithm, such as ripper. To predict a number: regressor.")
    ] = None
    settings: Annotated[list[str] | None, options.setting("Set a learner's parameter.")] = None
    initial_rules: Annotated[
        Path | None, option("FILE", "Keep the rules of this model or text as they are.")
    ] = None
    start_from: Annotated[
        Path | None, option("MODEL", "Update this model: refit it and add rules.")
    ] = None
    forbid: Annotated[
        list[str] | None, option("NAME", "A term or column that no rule may use. Repeatable.")
    ] = None
    backend: options.Backend = "auto"

    def estimator(self, source: TrainingData | None = None) -> Any:
        """Make the estimator and check its parameters, so that a slip is found before any reading.

        It is told which columns ``source`` declares to be text or numbers.
        """
        from gpurules.estimators import DEFAULT_LEARNER, OTHER_NAMES

        # A file is loaded once, since it may be a pipe and cross-validation fits many times.
        load = cache(partial(_load, learner=self.learner))
        given = map(load, filter(None, [self.initial_rules, self.start_from]))
        name = self.learner or (
            DEFAULT_LEARNER if all(model.policy.has_classes for model in given) else REGRESSOR
        )
        name, learners = OTHER_NAMES.get(name, name), _learners()
        if name not in learners:
            raise InputError(f"unknown learner {name!r}; choose from {', '.join(sorted(learners))}")
        estimator = learners[name](backend=self.backend)
        known = estimator.get_params()
        for parameter, value in map(read_setting, self.settings or []):
            if parameter not in known:
                raise InputError(
                    f"the learner {name} has no parameter {parameter!r}; it has {', '.join(known)}"
                )
            estimator.set_params(**{parameter: value})
        for parameter in ("initial_rules", "start_from", "forbid"):
            if value := getattr(self, parameter):
                _require_unset_parameter(estimator, name, parameter)
                value = load(value) if isinstance(value, Path) else value
                estimator.set_params(**{parameter: value})
        if source and source.texts:
            estimator.set_params(text_columns=[*text_columns(estimator), *source.texts])
        if source and (numbers := source.reading.numbers):
            estimator.set_params(number_columns=[*_named(estimator, "number_columns"), *numbers])
        estimator.check_parameters()
        return estimator

    def takes_quantity(self, estimator: Any) -> bool | None:
        """Say whether to read the target as a quantity, or None if that is left to the data."""
        from sklearn.base import is_regressor

        if is_regressor(estimator):
            return True
        return None if self.learner is None and estimator.start_from is None else False

    def suited_to(
        self, dataset: Dataset, estimator: Any, source: TrainingData | None = None
    ) -> Any:
        """Switch to a regressor if no learner was named and the target has fractions."""
        from gpurules.encoding.labels.targets import check_classes, encode_targets
        from gpurules.readers.labels import distinct_numbers

        if self.takes_quantity(estimator) is not None:
            return estimator
        if dataset.is_quantity:
            terminal.note("The target has fractions, so the learner is regressor.")
            return replace(self, learner=REGRESSOR).estimator(source)
        # The learner sees a text file's labels as text, and could not tell them from a quantity.
        if isinstance(dataset.y, list) and (numbers := distinct_numbers(dataset)):
            check_classes(replace(encode_targets(numbers), n_rows=len(dataset.y)))
        return estimator


def text_columns(*estimators: Any) -> list[str]:
    """List the columns that these learners take as text, which the reader must not convert."""
    return sorted(set().union(*(_named(estimator, "text_columns") for estimator in estimators)))


def _named(estimator: Any, parameter: str) -> Collection[str]:
    from gpurules.estimators.parameters import read_names

    return read_names(parameter, getattr(estimator, parameter), "column names")


def _learners() -> dict[str, Any]:
    from gpurules.estimators import LEARNERS, RuleRegressor

    return {**LEARNERS, REGRESSOR: RuleRegressor}


def _load(path: Path, learner: str | None) -> "RuleSet":
    """Load rules that may lack a default. The learner then tells whether +1 is an amount."""
    from gpurules.rule_set import RuleSet
    from gpurules.rules import storage

    rules = RuleSet(**storage.load(path, False, "sum" if learner == REGRESSOR else None).fields())
    rules._warn_of_stale_counts()
    return rules


def _require_unset_parameter(estimator: Any, learner: str, parameter: str) -> None:
    """Refuse an option if the learner lacks its parameter, or if ``--set`` has given it."""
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
    rules = counted(len(estimator.rules_), "rule")
    conditions = counted(estimator.rules_.size, "condition")
    rows = counted(count_rows(X), "row")
    return f"{rules} with {conditions} from {rows} in {seconds:.2f} s; backend {estimator.backend_}"


def read_setting(text: str) -> tuple[str, Any]:
    """Parse the NAME=VALUE of one ``--set``."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, not {text!r}")
    if name in _LABEL_PARAMETERS and not value.startswith(("'", '"')):
        # A label stays text, so that "none" can be one. The learner matches it by its spelling.
        return name, value
    if name in _MAPPING_PARAMETERS and ":" in value and isinstance(_value(value), str):
        # The short form bad:5,good:1 is also what a shell leaves of unquoted {"bad":5}.
        pairs = (pair.rpartition(":") for pair in value.strip("{}").split(","))
        return name, {key.strip(): _value(number.strip()) for key, _, number in pairs}
    return name.replace("-", "_"), _value(value)


def _value(text: str) -> Any:
    """Read a Python literal or a word for true, false or none. Anything else stays text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
