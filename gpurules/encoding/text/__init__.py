"""Documents to terms, on integer word numbers.

It needs only NumPy, though on much text it calls `gpurules.encoding.kernels` if it can. It starts
no thread, so it works in a forked process.
"""
