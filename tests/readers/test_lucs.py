import pytest

from gpurules.errors import InputError
from gpurules.readers import read


def test_the_last_item_is_the_class(write):
    dataset = read(write("2 10 18 \r\n\r\n10\t1 1 17\r\n", "a.num"))
    assert dataset.feature_names == ["item1", "item2", "item10"]
    assert dataset.X.toarray().tolist() == [[0, 1, 1], [1, 0, 1]]
    assert (dataset.target, dataset.y) == ("class", ["18", "17"])


def test_a_models_item_that_no_row_has_is_absent(write):
    dataset = read(write("1 5\n", "a.num"), types={"item5": "flag", "item3": "flag"})
    assert dataset.feature_names == ["item3", "item5"]
    assert (dataset.X.toarray().tolist(), dataset.y) == ([[0, 1]], None)


def test_anything_but_item_numbers_is_refused(write):
    with pytest.raises(InputError, match="line 2: '-3' is not an item number"):
        read(write("1 2\n-3 4\n", "a.num"))
