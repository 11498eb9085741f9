"""Rules in other languages. Each form gives the labels that `predict` gives, or is refused."""
