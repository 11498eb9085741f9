"""``gpurules export``."""


def export() -> None:
    raise NotImplementedError
