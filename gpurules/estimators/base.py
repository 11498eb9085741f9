"""What every estimator shares: encode, open an engine, learn, and predict through the rules."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from gpurules.backends.engine import Engine
from gpurules.backends.engine.hardware import Hardware
from gpurules.backends.engine.selection import (
    ORDINARY,
    Effort,
    check_name,
    check_settings,
    open_engine,
)
from gpurules.encoding.inputs.cells import is_partitioned
from gpurules.encoding.labels.targets import Targets, check_classes, encode_targets
from gpurules.encoding.labels.unlabelled import (
    labelled_rows,
    report_unlabelled,
    require_labelled_row,
)
from gpurules.encoding.labels.weights import RowWeights, encode_weights
from gpurules.encoding.options import TextOptions
from gpurules.encoding.tables.assembly import CONSTANT
from gpurules.encoding.training import Encoded, Options, encode
from gpurules.errors import IgnoredColumnWarning, InputError, RuleWarning
from gpurules.estimators.importances import ImportancesMixin
from gpurules.estimators.naming import before_rescaling, name_rules
from gpurules.estimators.parameters import read_names
from gpurules.estimators.profiling import profile_training
from gpurules.learners.search import Search, run, weigh_classes
from gpurules.learners.theory import Theory
from gpurules.prediction.equivalents import equivalents
from gpurules.rule_set import RuleSet, apply_rules
from gpurules.rules.conditions import Condition

if TYPE_CHECKING:
    from gpurules.encoding.partitioned import PartitionedData

LONGEST_SUBSTRING = 6

Prepared = Iterator[tuple[Encoded, Targets, RowWeights, Engine]]
"""Yields the encoded data, its targets and weights, and the engine to learn on."""


def warn_of_no_rules(why: str, encoded: Encoded) -> None:
    ignored = [f"{name!r} is ignored: {reason}" for name, reason in encoded.ignored.items()]
    reasons = "; ".join([why, *ignored[:5]])
    warnings.warn(f"no rules were found: {reasons}", RuleWarning, stacklevel=3)


def warn_of_ignored(encoded: Encoded) -> None:
    if lost := [
        f"{name!r}, since {why}" for name, why in encoded.ignored.items() if why != CONSTANT
    ]:
        more = f"; and {len(lost) - 5:,} more" * (len(lost) > 5)
        message = f"ignored the column {'; '.join(lost[:5])}{more}"
        warnings.warn(message, IgnoredColumnWarning, stacklevel=3)


# A dataclass writes the ``__init__`` that scikit-learn wants, with the shared parameters in it.
@dataclass(kw_only=True, repr=False, eq=False)
class RuleLearner(ImportancesMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """The base of all estimators.

    Parameters
    ----------
    backend : "auto", "numpy", "numba", "cupy" or "cupy:N"
        Where to count. It never changes the rules. Only "auto" may fall back. With Dask input,
        this, ``n_jobs`` and ``memory_budget`` hold for each worker.
    n_jobs : int or None
        The most CPU threads to encode, count and predict on. None means all cores.
    memory_budget : int or None
        On a GPU, the bytes that a fit may use; on NumPy, the bytes of a batch's counts.
    analyzer : "word", "alphanumeric" or "char"
        What terms are made of: words and symbols in any script; only runs of two or more letters
        or digits, as in scikit-learn; or characters, which gives substrings.
    lowercase : bool
        Whether text is lower-cased.
    stop_words : "english", a collection of words, or None
        Words that are left out of text.
    ngrams : int, (shortest, longest) or None
        How many neighbouring words, or characters, make one term: an int is the most. None means
        single words, or up to two for `RuleClassifier`, and up to six characters.
    prefixes : bool
        Whether the starts of words, such as ``refund*``, are terms too.
    min_df : int
        The fewest documents that a term must be in.
    text_columns : a list of names, or None
        Columns of a table to read as text, besides those that look like it.
    number_columns : a list of names, or None
        Columns of a table to read as numbers, though they look like codes or row numbers.
    max_bins : int
        A numeric column with more distinct values is cut at quantiles and class boundaries.

    Attributes
    ----------
    rules_ : RuleSet
        The whole model. It can be printed and saved, and predicts on its own.
    backend_ : str
        The backend that ran, or "dask".
    feature_importances_ : ndarray
        How much each column matters. A model of documents has none.
    column_types_ : dict
        What each column of a table was read as: "number", "category", "text" and so on.
    ignored_columns_ : dict
        The columns that no rule could use, such as identifiers, each with the reason.
    """

    backend: str = "auto"
    n_jobs: int | None = None
    memory_budget: int | None = None
    analyzer: str = "word"
    lowercase: bool = True
    stop_words: str | Collection[str] | None = None
    ngrams: int | tuple[int, int] | None = None
    prefixes: bool = False
    min_df: int = 1
    text_columns: Collection[str] | None = None
    number_columns: Collection[str] | None = None
    max_bins: int = 255

    _longest_phrase: ClassVar[int] = 1
    """The default of ``ngrams`` for words."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        feature_names: Sequence[str] | None = None,
    ) -> Self:
        """Learn rules from documents, a sparse matrix, an array or a table.

        ``y`` is a label or a number a row or, where the learner allows it, a 0/1 matrix or a list
        of label lists. ``feature_names`` names the columns of a matrix or an array. If ``X`` is a
        Dask collection, so are ``y`` and ``sample_weight``, and the current cluster does the fit.
        """
        prepared = self._prepared(X, y, sample_weight, feature_names)
        with prepared as (encoded, targets, weights, engine):
            targets = replace(
                targets, class_factors=weights.class_factors, row_weight=weights.scale
            )
            factor = self._evidence_factor(engine, encoded, targets, weights)
            with engine.rescaled(factor):
                theory = run(engine, self._learn(engine, encoded, targets))
            theory = before_rescaling(theory, factor)
            rules = self._finished(self._named(engine, theory, encoded, targets))
            profile = run(engine, profile_training(engine, encoded, targets, theory, rules))
        self._keep(replace(rules, profile=profile), targets)
        self.backend_ = engine.backend.name
        self._remember_columns(encoded)
        if not theory.rules and theory.why_empty:
            warn_of_no_rules(theory.why_empty, encoded)
        else:
            warn_of_ignored(encoded)
        return self

    def predict(self, X: Any) -> Any:
        """A prediction a row, in the form that ``y`` had."""
        check_is_fitted(self)
        return apply_rules(self.rules_, X, self._hardware())

    def equivalents(self, condition: Condition, X: Any) -> list[Condition]:
        """The other terms, or 0/1 columns, that hold for the same rows of ``X`` as a condition.

        ``condition`` is one of ``rules_``. Given the training data, these are the conditions that
        the learner could not tell from it.
        """
        check_is_fitted(self)
        return equivalents(condition, X, self.rules_.schema, self._encoding(), self._columns)

    def check_parameters(self) -> None:
        """Raise `InputError` or `BackendError` now if `fit` would, whatever the data."""
        check_settings(self.backend, self.n_jobs, self.memory_budget)
        self._encoding()

    @abstractmethod
    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        """Return the search that learns the rules."""

    def _evidence_factor(
        self, engine: Engine, encoded: Encoded, targets: Targets, weights: RowWeights
    ) -> float:
        """Return the factor by which the weights are multiplied while `_learn` runs."""
        return 1.0

    @abstractmethod
    def _named(self, engine: Engine, theory: Theory, encoded: Encoded, targets: Targets) -> RuleSet:
        """Turn the theory into a model, in the user's names for columns and labels."""

    def _finished(self, rules: RuleSet) -> RuleSet:
        """Add to the model the settings that come from the parameters, and not from the search."""
        return rules

    def _keep(self, rules: RuleSet, targets: Targets) -> None:
        """Set the fitted attributes."""
        self.rules_ = rules

    @abstractmethod
    def _read_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Targets, RowWeights]:
        """Return the rows that have a label, their targets and their weights."""

    @abstractmethod
    def _read_partitions(self, X: Any, y: Any, sample_weight: Any) -> "PartitionedData":
        """Do as `_read_rows` does, for Dask collections."""

    def _prepared(
        self, X: Any, y: Any, sample_weight: Any, feature_names: Any
    ) -> AbstractContextManager[tuple[Encoded, Targets, RowWeights, Engine]]:
        prepare = self._on_a_cluster if is_partitioned(X) else self._here
        return prepare(X, y, sample_weight, feature_names)

    @contextmanager
    def _here(self, X: Any, y: Any, sample_weight: Any, feature_names: Any) -> Prepared:
        """Encode local data, and open an engine on it in this process."""
        self.check_parameters()
        X, targets, weights = self._read_rows(X, y, sample_weight)
        encoded = replace(encode(X, targets, weights, self._encoding(), feature_names), source=X)
        settings = (self.backend, self.n_jobs, self.memory_budget, self._effort())
        with open_engine(encoded.matrix, targets.labels, weights, *settings) as engine:
            yield encoded, targets, weights, engine

    @contextmanager
    def _on_a_cluster(self, X: Any, y: Any, sample_weight: Any, feature_names: Any) -> Prepared:
        """Encode Dask collections, and open an engine on the workers that hold them."""
        from gpurules.backends.dask.engine import ClusterEngine
        from gpurules.backends.dask.tasks import Cluster

        # Only the workers need Numba or a GPU, and they check for themselves.
        copy(self).set_params(backend="auto").check_parameters()
        settings = (check_name(self.backend), self.n_jobs, self.memory_budget)
        # The user's rules are tested on the original rows, so the workers must then keep those.
        tests_rows = any(
            getattr(self, name, None) is not None for name in ("initial_rules", "start_from")
        )
        with Cluster().keeping_workers():
            data = self._read_partitions(X, y, sample_weight)
            encoded, pieces = data.encode(self._encoding(), feature_names, keep_source=tests_rows)
            with closing(ClusterEngine(pieces, *settings)) as engine:
                yield encoded, data.targets, data.weights, engine

    def _effort(self) -> Effort:
        """Describe the work of a fit, which helps ``backend="auto"`` to choose."""
        return ORDINARY

    def _encoding(self) -> Options:
        longest = LONGEST_SUBSTRING if self.analyzer == "char" else self._longest_phrase
        text = TextOptions.from_parameters(
            analyzer=self.analyzer,
            lowercase=self.lowercase,
            stop_words=self.stop_words,
            ngrams=longest if self.ngrams is None else self.ngrams,
            prefixes=self.prefixes,
            min_df=self.min_df,
        )
        text_columns = tuple(read_names("text_columns", self.text_columns, "column names"))
        numbers = tuple(read_names("number_columns", self.number_columns, "column names"))
        return Options(
            text, text_columns, self.max_bins, number_columns=numbers, hardware=self._hardware()
        )

    def _hardware(self) -> Hardware:
        return Hardware(self.backend, self.n_jobs, self.memory_budget)

    def _remember_columns(self, encoded: Encoded) -> None:
        for from_earlier_fit in ("n_features_in_", "feature_names_in_"):
            if hasattr(self, from_earlier_fit):
                delattr(self, from_earlier_fit)
        self.ignored_columns_, self._columns = dict(encoded.ignored), encoded.names
        self.column_types_ = {n: t for n, t in encoded.types.items() if n not in encoded.ignored}
        if encoded.width is not None:
            self.n_features_in_ = encoded.width
        if encoded.column_names is not None:
            self.feature_names_in_ = np.array(encoded.column_names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


@dataclass(kw_only=True, repr=False, eq=False)
class RuleEstimator(ClassifierMixin, RuleLearner):  # type: ignore[misc]
    """The base of all classifiers. It also has the parameters and attributes of `RuleLearner`.

    Parameters
    ----------
    class_weight : dict, "balanced" or None
        Multiplies the weight of each row by that of its class.

    Attributes
    ----------
    classes_ : ndarray
        For a 0/1 matrix, the numbers of its columns. Their names are ``rules_.classes``.
    """

    class_weight: Mapping[Any, float] | str | None = None

    _learns_multi_label: ClassVar[bool] = False
    _is_baseline: ClassVar[bool] = False

    def predict_proba(self, X: Any) -> Any:
        """A probability for each row and each of ``classes_``."""
        check_is_fitted(self)
        return apply_rules(self.rules_, X, self._hardware(), probabilities=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labelled rows that are predicted rightly. It takes what `fit` takes."""
        from gpurules.evaluation.metrics.labels import accuracy

        predicted = self.predict(X)
        return accuracy(self.rules_, predicted, y, sample_weight)

    def _read_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Targets, RowWeights]:
        X, y, sample_weight, n_left_out = labelled_rows(X, y, sample_weight)
        require_labelled_row(n_left_out, len(y) if n_left_out else 0)
        targets = encode_targets(y)
        self._check(targets)
        report_unlabelled(n_left_out, targets)
        return X, targets, encode_weights(sample_weight, self.class_weight, targets)

    def _read_partitions(self, X: Any, y: Any, sample_weight: Any) -> "PartitionedData":
        from gpurules.encoding.partitioned import PartitionedData

        data = PartitionedData(X, y, sample_weight, self.class_weight)
        self._check(data.targets)
        return data

    def _check(self, targets: Targets) -> None:
        if targets.form != "single" and not self._learns_multi_label:
            raise InputError(f"{type(self).__name__} takes one label a row, but y is multi-label")
        check_classes(targets)

    def _named(self, engine: Engine, theory: Theory, encoded: Encoded, targets: Targets) -> RuleSet:
        (class_totals,) = run(engine, weigh_classes(engine, [engine.all_rows]))
        return name_rules(theory, encoded, targets, class_totals, targets.row_weight)

    def _keep(self, rules: RuleSet, targets: Targets) -> None:
        self.rules_, self.classes_ = rules, targets.classes
        # Plain rules that abstain have added a class for that.
        if len(rules.classes) > len(targets.classes):
            self.classes_ = np.array(
                rules.classes, object if self.classes_.dtype == object else None
            )
        if targets.form == "matrix":
            # scikit-learn's scorers take two integers or strings for the classes of a binary task.
            self.classes_ = np.arange(n := len(targets.classes), dtype=object if n == 2 else int)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._learns_multi_label
        tags.classifier_tags.poor_score = self._is_baseline
        return tags
