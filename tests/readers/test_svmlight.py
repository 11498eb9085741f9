import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import dump_svmlight_file

from gpurules.errors import InputError
from gpurules.readers import ReadOptions, read, read_batches

FILE = "# made by hand\n+1 qid:3 7:1 2:1 # a 9:1\n\n-1\t2:0  99999999999:1\r\n1.0\n"
PRESENT = ReadOptions(values="present")


@pytest.mark.parametrize("name", ["a.svm", "a.libsvm", "a1a", "train.txt"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_comments_queries_and_unsorted_indices(write, name, encoding):
    dataset = read(write(FILE.encode(encoding), name))
    assert dataset.feature_names == ["f2", "f7", "f99999999999"]
    assert dataset.X.toarray().tolist() == [[1, 1, 0], [0, 0, 1], [0, 0, 0]]
    assert (dataset.target, dataset.y) == ("class", ["1", "-1", "1"])


@given(arrays(int, (6, 4), elements=st.integers(0, 2)), arrays(bool, (6, 3)), st.booleans())
def test_what_scikit_learn_writes_is_read(tmp_path, X, Y, zero_based):
    path = str(tmp_path / "a.svm")
    dump_svmlight_file(X, Y.astype(int), path, zero_based=zero_based, multilabel=True, comment="c")
    types = {f"f{k + (not zero_based)}": "number" for k in range(4)}
    dataset = read(path, types=types, labelled=True, multi_label=True)
    assert np.array_equal(dataset.X.to_numpy(), X)
    assert dataset.y == [[str(k) for k in np.flatnonzero(row)] for row in Y]


def test_a_comma_anywhere_makes_lists(write):
    dataset = read(write("3 9 9\n1,2 1:1\n2 2:1\n 1:1\n", "a.svm"))
    assert dataset.y == [["1", "2"], ["2"], []]


def test_dense_values_are_numbers_and_sparse_ones_are_presence(write):
    dense = write("1 1:0.5 2:-3\n2 1:0.25\n", "a.svm")
    assert read(dense).X.to_dict(as_series=False) == {"f1": [0.5, 0.25], "f2": [-3, 0]}
    assert read(dense, options=PRESENT).X.toarray().tolist() == [[1, 1], [1, 0]]
    sparse = write("".join(f"1 {k}:0.5\n" for k in range(20)), "b.svm")
    assert np.array_equal(read(sparse).X.toarray(), np.eye(20))
    assert read(sparse, options=ReadOptions(values="numbers")).X[3, "f3"] == 0.5


def test_batches_need_no_labels_and_keep_the_models_columns(write, small_blocks):
    path = write("0:1 5:1\n \n3:1\n" * 30, "a.svm")
    batches = list(read_batches(path, types={"f3": "flag", "f900": "flag"}))
    assert len(batches) > 3
    assert np.vstack([b.X.toarray() for b in batches]).tolist() == [[0, 0], [1, 0]] * 30


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2", "'2' is not a pair"),
        ("1 a:1", "'a:1' is not a pair"),
        ("1 -2:1", "'-2:1' is not a pair"),
        ("1 2:0,5", "'2:0,5' is not a pair"),
        ("1 2:", "'2:' is not a pair"),
        ("1 4:1 2:1 4:1", "the index 4 is repeated"),
    ],
)
def test_a_bad_line_is_named(write, line, message):
    with pytest.raises(InputError, match=f"line 3: {message}"):
        read(write(f"1 1:1\n\n{line}\n", "a.svm"))


def test_a_model_that_counts_columns_by_position_is_refused(write):
    """Whether its x2 is the file's 2 or 3 depends on how the training file was loaded."""
    with pytest.raises(InputError, match=r"no column 'x2'.*f1, f2"):
        read(write(FILE, "a.svm"), types={"x2": "flag"})


@settings(max_examples=150)
@given(st.text("019:,.-# \nqidn", max_size=20))
def test_a_damaged_file_is_read_or_refused(write, text):
    try:
        dataset = read(write(text, "a.svm"))
    except InputError:
        return
    assert dataset.X.shape[0] == len(dataset.y) > 0
