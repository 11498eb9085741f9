"""What a string stands for: the one reading that files, data frames, labels and weights share.

It is plain Python on a column's distinct strings, so it starts no threads, and the Python export
can carry `numbers` and `dates` along.
"""
