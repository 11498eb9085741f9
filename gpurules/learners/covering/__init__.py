"""Sequential covering: learners that find a rule, remove the rows that it covers, and go on.

`sequential` has the loops that RIPPER, REP, IREP and Swap-1 share. Each other file follows a paper.
"""
