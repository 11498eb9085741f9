"""The backend of compiled loops, which Numba makes and a pool of threads runs."""
