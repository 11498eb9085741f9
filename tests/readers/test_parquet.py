from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

from gpurules.errors import InputError
from gpurules.readers import parquet, read, read_batches


@pytest.fixture
def save(tmp_path):
    def save(**columns):
        path = tmp_path / "data [1].parquet"
        pl.DataFrame(columns).write_parquet(path)
        return path

    return save


def test_columns_keep_their_types(save):
    noon = pl.Series([datetime(2024, 1, 1, 12, tzinfo=UTC)]).dt.convert_time_zone("Asia/Tokyo")
    kind = pl.Series(["a"], dtype=pl.Categorical)
    path = save(zip=["123"], price=[Decimal("1.5")], at=noon, kind=kind, y=[["p", "q"]])
    dataset = read(path, target="y")
    assert dataset.X.rows() == [("123", 1.5, datetime(2024, 1, 1, 12), "a")]
    assert dataset.y == [["p", "q"]]


def test_the_index_of_pandas_is_no_feature(tmp_path):
    pd.DataFrame({"x": [1, 2, 3]}, index=[5, 3, 9]).to_parquet(tmp_path / "data")
    assert read(tmp_path / "data").X.columns == ["x"]


def test_batches_use_the_models_types(save, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_ROWS", 2)
    batches = read_batches(save(x=[1, 2, 3], other=[[1], [], []]), types={"x": "category"})
    assert [batch.X["x"].to_list() for batch in batches] == [["1", "2"], ["3"]]
    with pytest.raises(InputError, match="row 3, column 'x': 'c' is not a number"):
        list(read_batches(save(x=["1", "2", "c"]), types={"x": "number"}))


def test_bad_files(save, write):
    with pytest.raises(InputError, match=r"'x' holds lists.*--drop"):
        read(save(x=[[1]], y=[1]), target="y")
    with pytest.raises(InputError, match="row 1: the label is missing"):
        read(save(x=[1, 2], y=[None, float("nan")]), target="y")
    with pytest.raises(InputError, match="no rows"):
        read(save(x=[]))
    with pytest.raises(InputError, match="damaged"):
        read(write(save(x=[1]).read_bytes()[:-20], "cut.parquet"))
