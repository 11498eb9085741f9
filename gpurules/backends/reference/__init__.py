"""The definition of the contract, in the array API. It runs on NumPy and on CuPy."""
