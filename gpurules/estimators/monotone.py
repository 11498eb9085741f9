"""`monotone`: from the user's columns to a direction for each of their items."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches

from gpurules.backends.engine import Engine
from gpurules.encoding.encoded import Encoded
from gpurules.encoding.targets import Targets
from gpurules.errors import InputError


def read(monotone: object) -> dict[str, int]:
    """The columns that have a direction."""
    if monotone is None:
        return {}
    if not isinstance(monotone, Mapping) or not all(
        isinstance(name, str) and direction in (-1, 0, 1) for name, direction in monotone.items()
    ):
        raise InputError(f'monotone must be like {{"column": +1, "other": -1}}, not {monotone!r}')
    return {name: int(direction) for name, direction in monotone.items() if direction}


def trend(
    directions: Mapping[str, int],
    engine: Engine,
    encoded: Encoded,
    targets: Targets,
    positive: int | None,
) -> Callable[[int], int] | None:
    """Of the second class's score, which falls where that of a positive first class rises."""
    if not directions:
        return None
    if targets.form == "single" and targets.labels.n_outputs > 1:
        raise InputError(f"monotone needs two classes, but y has {len(targets.classes)}")
    if encoded.names is None:
        raise InputError("monotone names columns of a table or a matrix, but X is documents")
    by_item, sign = {}, -1 if positive == 0 else 1
    for name, direction in directions.items():
        if encoded.names.position(name) is None:
            near = get_close_matches(name, encoded.names.given or (), n=1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            raise InputError(f"monotone names {name!r}, but there is no such column{hint}")
        if (kind := encoded.types.get(name)) in ("category", "text"):
            raise InputError(f"monotone names {name!r}, but it is {kind} and has no order")
        for item in encoded.items_of(name).tolist():
            run = engine.run_of(item)
            by_item[item] = sign * direction if run is None or item < run.known_stop else 0
    return lambda item: by_item.get(item, 0)
