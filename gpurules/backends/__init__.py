"""Counting and scoring, where the data lives. Plain arrays only."""
