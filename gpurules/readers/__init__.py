"""Files to data: CSV, JSON Lines, Parquet, xlsx, ARFF, svmlight, LUCS-KDD, fastText, folders."""

from gpurules.readers.dataset import Dataset
from gpurules.readers.files import read, read_batches
from gpurules.readers.options import ReadOptions

__all__ = ["Dataset", "ReadOptions", "read", "read_batches"]
