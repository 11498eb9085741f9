"""Class association rules: the exact search, and a classifier made of what it finds."""
