"""``gpurules compare``."""


def compare() -> None:
    raise NotImplementedError
