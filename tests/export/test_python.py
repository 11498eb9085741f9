"""The rows that an exported Python function takes."""

import numpy as np
import pandas as pd
import pytest

from gpurules import RuleSet
from tests.export.evaluators import load_python


def test_the_rows_of_an_array_are_read_by_position():
    rules = RuleSet.parse("x2 > 0.1 AND NOT x0 => a\nOTHERWISE => b\nwidth: 3")
    X = np.array([[0, 9, 0.1], [1, 9, 0.1], [0, 9, np.nan], [0, 9, 0]], np.float32)
    predict = load_python(rules)
    assert list(map(predict, X)) == rules.predict(X).tolist() == ["a", "b", "b", "b"]
    with pytest.raises(ValueError, match="needs 3 values"):
        predict([0, 9, 1, 1])


def test_the_missing_values_of_pandas():
    rules = RuleSet.parse("""
        size != 1 => a
        colour != red => b
        day > 2020-01-01 => c
        NOT note HAS bike => d
        decision: any
    """)
    frame = pd.DataFrame(
        {
            "size": pd.array([2, None], "Int64"),
            "colour": pd.array(["blue", None], "string"),
            "day": pd.to_datetime(["2020-01-01T00:00:00.000001", None]),
            "note": ["bike", np.nan],
        }
    )
    found = [load_python(rules)(row) for _, row in frame.iterrows()]
    assert found == rules.predict(frame) == [["a", "b", "c"], ["d"]]


def test_a_number_is_not_silently_unlike_a_category():
    with pytest.raises(TypeError, match="expected a string"):
        load_python(RuleSet.parse('code == "7" => a\nOTHERWISE => b'))({"code": 7})
