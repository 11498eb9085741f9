"""The rows that meet each condition, as masks."""
