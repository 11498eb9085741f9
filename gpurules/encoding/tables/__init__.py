"""A table's columns to items: bins, categories or terms."""
