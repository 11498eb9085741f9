"""Documents to terms, on integer word numbers.

It needs only NumPy, and starts no thread, so it works in a forked process.
"""
