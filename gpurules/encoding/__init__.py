"""Text and tables to the item matrix, and conditions on items back to the user's terms."""
