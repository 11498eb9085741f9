"""k-NN with and without negative evidence, after Galavotti, Sebastiani and Simi (2000)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import precision_recall_curve
from sklearn.neighbors import NearestNeighbors


@dataclass
class EvidenceNeighbours:
    """A label's score is the summed cosine similarity of the nearest documents that have it.

    With negative evidence, that of the other neighbours is subtracted. This cannot change which
    label scores highest, so it matters only where each label has a threshold: in multi-label data.
    """

    negative_evidence: bool
    k: int = 30

    def fit(self, X: Any, y: np.ndarray) -> Self:
        """``y`` is a label a row, or a 0/1 matrix."""
        self._weighting = TfidfTransformer()
        self._index = NearestNeighbors(n_neighbors=self.k, metric="cosine")
        self._index.fit(self._weighting.fit_transform(X))
        self._classes = np.unique(y) if y.ndim == 1 else None
        self._truth = y == 1 if self._classes is None else y[:, None] == self._classes
        if self._classes is None:
            self._thresholds = list(map(_threshold_of_best_f1, self._truth.T, self.scores(None).T))
        return self

    def scores(self, X: Any) -> np.ndarray:
        """For None: those of the training documents, none of which is its own neighbour."""
        distances, rows = self._index.kneighbors(X if X is None else self._weighting.transform(X))
        evidence = np.where(self._truth[rows], 1, -1 if self.negative_evidence else 0)
        return np.einsum("dk,dkl->dl", 1 - distances, evidence)

    def predict(self, X: Any) -> np.ndarray:
        if self._classes is None:
            return (self.scores(X) >= self._thresholds).astype(int)
        return self._classes[self.scores(X).argmax(axis=1)]


def _threshold_of_best_f1(truth: np.ndarray, scores: np.ndarray) -> float:
    precision, recall, thresholds = precision_recall_curve(truth, scores)
    f1 = precision * recall / np.maximum(precision + recall, 1e-12)
    return thresholds[f1[:-1].argmax()]
