"""How fast each backend fits, on generated corpora or on given data."""
