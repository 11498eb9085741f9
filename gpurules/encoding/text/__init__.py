"""Turns documents into terms, on the device that will count them.

`selection` takes a fit through the steps. `scanning` reads the documents in chunks of UTF-8,
`splitting` finds the words in a chunk, and `words` numbers them. A `Corpus` then counts the words,
`prefixes` and phrases, and lists those of each document. The terms that are kept form the
`vocabulary`.

All of this is array code that runs on NumPy and CuPy. `compiled` and `hashing` are Numba's versions
of the passes over every word.
"""
