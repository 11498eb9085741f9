import numpy as np
import pytest
import scipy.sparse as sp

from benchmarks.neighbours import EvidenceNeighbours


def test_negative_evidence_subtracts_the_other_neighbours():
    # Each term is in two documents, so all weigh the same, and the query's cosines are 1, ½, ½.
    X, y = sp.csr_array([[1, 1, 0], [1, 0, 1], [0, 1, 1]]), np.array(["a", "b", "a"])
    plain, negative = (EvidenceNeighbours(own, k=3).fit(X, y) for own in (False, True))
    assert plain.scores(X[:1])[0] == pytest.approx([1.5, 0.5])
    assert negative.scores(X[:1])[0] == pytest.approx([1, -1])
    assert negative.predict(X[:1]).tolist() == ["a"]


@pytest.mark.parametrize("negative_evidence", [False, True])
def test_each_label_gets_its_own_threshold(negative_evidence):
    topic = np.arange(60) % 3
    X, y = sp.csr_array(np.eye(3)[topic]), np.column_stack([topic < 1, topic < 2]).astype(int)
    assert np.array_equal(EvidenceNeighbours(negative_evidence, k=5).fit(X, y).predict(X), y)
