"""The ways to hold the matrix on a GPU."""
