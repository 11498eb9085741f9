"""``gpurules explain``."""


def explain() -> None:
    raise NotImplementedError
