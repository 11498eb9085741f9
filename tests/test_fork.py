"""A server forks its workers after it has used the model. Thread pools do not survive that."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import datetime, multiprocessing
import numpy as np, pandas, polars as pl
from scipy import sparse
from gpurules import RuleSet
from gpurules.encoding import placement

n = 30_000
frame = pl.DataFrame({
    "note": ["my red bikes", None, "a car"] * n,
    "size": [1, 2, None] * n,
    "ripe": [True, None, False] * n,
    "day": [datetime.date(2020, 1, 1), None, datetime.date(2022, 1, 1)] * n,
    "odor": ["foul", "none", None] * n,
}).with_columns(
    kind=pl.col("odor").cast(pl.Categorical),
    grade=pl.col("odor").cast(pl.Enum(["none", "foul"])),
    time=pl.col("day").cast(pl.Datetime("ns", "UTC")),
)
frame = pl.concat([frame[:n], frame[n:]], rechunk=False)
frame.group_by("odor").len()
text = RuleSet.parse('"my red" AND bike* AND CONTAINS "d b" => 1\\nOTHERWISE => 0')
table = RuleSet.parse(
    "note HAS red AND size <= 1 AND ripe == True AND day <= 2021-01-01 AND odor == foul "
    "AND kind == foul AND grade == foul AND time <= 2021-01-01 => 1\\nOTHERWISE => 0"
)
flags, array = RuleSet.parse("x0 => 1\\nOTHERWISE => 0"), np.tile(np.eye(3), (n, 1))
cases = [
    (text, frame["note"]), (text, frame["note"].to_list()),
    (table, frame), (table, frame.to_pandas()), (table, frame.to_arrow()),
    (flags, array), (flags, sparse.csr_array(array)),
]

def count(k):
    rules, X = cases[k]
    return int(rules.predict(X).sum()), len(rules.predict_proba(X))

expected = [(n, 3 * n)] * len(cases)
for placement.FROM_SIZE in (placement.FROM_SIZE, 0):
    placement.FROM_SIZE_ONCE_LOADED = placement.FROM_SIZE
    assert list(map(count, range(len(cases)))) == expected
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(count, range(len(cases))).get(60) == expected
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_prediction_in_a_forked_process():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_does_not_trust_its_parents_gpu():
    program = """
import os
from gpurules.backends.cuda import backend
def gpu(number):
    raise RuntimeError(os.getpid())
backend.gpu = gpu
backend.probe(None)
if not os.fork():
    os._exit(backend.probe(None)[1] != f"RuntimeError: {os.getpid()}")
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", program], check=True)
