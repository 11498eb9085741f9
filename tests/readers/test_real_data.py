import re
from collections import Counter

import polars as pl
import pytest

from gpurules.errors import InputError
from gpurules.readers import read

MEDICAL = "arff-forms/medical.arff"


def test_mushrooms(data_dir):
    dataset = read(data_dir / "mushrooms.csv", target="type")
    assert dataset.X.equals(pl.read_csv(data_dir / "mushrooms.csv").drop("type"))
    assert Counter(dataset.y) == {"edible": 4208, "poisonous": 3916}


def test_reuters(data_dir):
    dataset = read(data_dir / "reuters.jsonl.gz", target="labels", text=["text"])
    assert dataset.y == pl.read_ndjson(data_dir / "reuters.jsonl.gz")["labels"].to_list()
    assert dataset.X["text"][0].startswith("BAHIA COCOA REVIEW\n\n")


def test_every_arff_file(data_dir):
    paths = sorted(set(data_dir.glob("*/*.arff")) - {data_dir / MEDICAL})
    assert len(paths) >= 26
    for path in paths:
        header, data = re.split(r"(?im)^@data\s*$", path.read_text("utf-8", "replace"))
        rows = len(re.findall(r"(?m)^[ \t]*[^%\s]", data))
        attributes = len(re.findall(r"(?im)^\s*@attribute", header))
        assert read(path).X.shape == (rows, attributes - 1), path.name


def test_labels_that_were_moved_to_the_end_are_not_looked_for_at_the_start(data_dir):
    with pytest.raises(InputError, match="has -C 45, but Weka's Remove filter"):
        read(data_dir / MEDICAL)
    codes = re.findall(r"@attribute (Class-\S+)", (data_dir / MEDICAL).read_text("utf-8"))
    assert read(data_dir / MEDICAL, target=codes).X.shape == (978, 1449)


def test_arff_forms(data_dir):
    weighted = read(data_dir / "arff-forms/simple_weight.arff", target="@@class@@")
    assert weighted.weights.tolist() == [0.5, 0.625, 0.75, 0.875]
    assert (weighted.y, weighted.X.nnz) == (["0", "1", "0", "0"], 18)
    votes = read(data_dir / "tables/vote.arff")
    assert sum(votes.X.null_count().row(0)) == 392


def test_lucs_files_match_their_names(data_dir):
    paths = sorted(data_dir.glob("lucs/*.num"))
    assert paths
    for path in paths:
        dataset = read(path)
        assert f".N{dataset.X.shape[0]}." in path.name
        assert dataset.X.nnz + len(dataset.y) == len(path.read_text().split())
