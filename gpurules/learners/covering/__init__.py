"""Learners that find a rule, remove the rows that it covers, and go on."""
