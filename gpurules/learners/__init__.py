"""Host-side search: a file an algorithm, written once above the backend contract."""
