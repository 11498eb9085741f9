"""`FeatureSelector`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.engine import Engine
from gpurules.backends.engine.selection import check_settings, device_of, open_engine
from gpurules.backends.handles.ranking import PAGE_SIZE
from gpurules.backends.handles.rows import Rows
from gpurules.backends.reductions.feature_scores import FEATURE_SCORES
from gpurules.backends.requests import Page
from gpurules.encoding.inputs import Documents, Table, read_input
from gpurules.encoding.inputs.sparse import holds
from gpurules.encoding.labels.targets import encode_targets
from gpurules.encoding.labels.weights import encode_weights
from gpurules.encoding.training import Options, encode
from gpurules.errors import InputError
from gpurules.estimators.parameters import check_choice, check_count, check_number


@dataclass(repr=False, eq=False)
class FeatureSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Keeps each class's best columns: those that speak for it, and a share that speak against.

    This is the selection of Zheng and Srihari (2003). ``X`` is a sparse matrix or an array of
    numbers, on the host or a GPU. Only whether a cell is zero counts.

    Parameters
    ----------
    k : int
        How many columns each class chooses. The union of the choices is kept.
    feature_score : "chi-square", "information-gain", "odds-ratio" or "gss"
        The signed score that ranks the columns.
    negative_share : float
        The share of ``k`` that is taken from the negative end of the ranking.
    backend, n_jobs, memory_budget
        As in `RuleEstimator`. They never change the selection.

    Attributes
    ----------
    positive_features_, negative_features_ : list of ndarray
        For each of ``classes_``, the columns that it chose, the strongest first.
    classes_ : ndarray
    backend_ : str
    """

    k: int = 1000
    feature_score: str = "chi-square"
    negative_share: float = 0.0
    _: KW_ONLY
    backend: str = "auto"
    n_jobs: int | None = None
    memory_budget: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """``y`` is a label a row, a 0/1 matrix or a list of label lists."""
        settings = (self.backend, self.n_jobs, self.memory_budget)
        check_count("k", self.k)
        check_choice("feature_score", self.feature_score, FEATURE_SCORES)
        check_number("negative_share", self.negative_share, 0, 1)
        check_settings(*settings)
        present, targets = self._presence(X), encode_targets(y)
        weights = encode_weights(sample_weight, None, targets)
        matrix = encode(
            present, targets, weights, Options(finds_measurements=False, binary_is_presence=True)
        ).matrix
        n_negative = int(self.k * self.negative_share + 0.5)
        with open_engine(matrix, targets.labels, weights, *settings) as engine:
            self.positive_features_ = self._best(engine, engine.classes, self.k - n_negative)
            # What speaks against a class speaks for the rest.
            rests = [~rows for rows in engine.classes]
            self.negative_features_ = self._best(engine, rests, n_negative)
        self.classes_, self.backend_ = targets.classes, engine.backend.name
        return self

    def transform(self, X: Any) -> Any:
        """The chosen columns of ``X``, with their values, where ``X`` lives."""
        device = device_of(X)
        if device is HOST:
            return super().transform(X)
        chosen = self.get_support(indices=True)
        validate_data(self, X, reset=False, skip_check_array=True)
        with device.active():
            columns = device.upload(chosen)
            return (
                X.tocsr()[:, columns] if hasattr(X, "tocsr") else device.xp.take(X, columns, axis=1)
            )

    def _presence(self, X: Any) -> Any:
        """Convert ``X`` to a sparse matrix or an array of booleans."""
        device = device_of(X)
        if isinstance(read_input(X), Documents):
            raise InputError("FeatureSelector takes a matrix: put a vectoriser before it")
        try:
            X = validate_data(self, X, skip_check_array=device is not HOST, accept_sparse="csr")
        except ValueError as error:
            raise InputError(str(error)) from error
        if not isinstance(read_input(X), Table):
            return X
        with device.active():
            if holds(device, device.xp.any(X != X)):
                raise InputError("X contains NaN, which is neither present nor absent.")
            return device.xp.astype(X, device.xp.bool)

    def _best(self, engine: Engine, sides: list[Rows], number: int) -> list[HostArray]:
        """For each set of rows, find so many columns that speak most for it."""
        if number == 0:
            return [np.empty(0, np.int64) for _ in sides]
        starts = range(0, min(number, engine.n_items), PAGE_SIZE)
        return [
            np.array([item for page in pages for item in page], np.int64)
            for ranking in engine.rank(sides, number, self.feature_score)
            for pages in [engine.answer([Page(ranking, start) for start in starts])]
        ]

    def _get_support_mask(self) -> HostArray:
        check_is_fitted(self, "backend_")
        mask = np.zeros(self.n_features_in_, bool)
        mask[np.concatenate(self.positive_features_ + self.negative_features_)] = True
        return mask

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
