"""The hot operations as compiled loops on the CPU. Importing a module here imports Numba."""
