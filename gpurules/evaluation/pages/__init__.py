"""Rules and their scores as HTML."""
