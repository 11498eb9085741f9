"""The layer that counts and scores where the data lives. It deals only in plain arrays."""
