"""Files to data: CSV, TSV, JSON Lines, Parquet, ARFF and LUCS-KDD, plain or gzipped."""

from gpurules.readers.dataset import Dataset
from gpurules.readers.files import read, read_batches
from gpurules.readers.options import ReadOptions

__all__ = ["Dataset", "ReadOptions", "read", "read_batches"]
