"""Checks and reads estimators' parameters, with messages that name the parameter."""

from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

from numpy.random import RandomState

from gpurules.errors import InputError
from gpurules.rules.rule import Label
from gpurules.rules.spelling import spell_label


def check_count(name: str, value: object, least: int = 1, optional: bool = False) -> None:
    if optional and value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        allowed = f"a whole number of at least {least}" + (", or None" if optional else "")
        raise InputError(f"{name} must be {allowed}, not {value!r}")


def check_number(name: str, value: object, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low} to {high}, not {value!r}")


def check_flag(name: str, value: object) -> None:
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"unknown {name} {value!r}: use one of {', '.join(choices)}")


def read_names(name: str, value: object, what: str) -> list[str]:
    """Read a list of names. One string stands for a list of one."""
    names: Any = [] if value is None else [value] if isinstance(value, str) else value
    if not isinstance(names, Iterable) or not all(isinstance(one, str) for one in names):
        raise InputError(f"{name} must be a list of {what}, not {value!r}")
    if iter(names) is names:
        raise InputError(f"{name} must be a list, not an iterator, which can be read only once")
    return list(names)


def check_random_state(value: object) -> None:
    if not isinstance(value, RandomState):
        check_count("random_state", value, least=0, optional=True)


def seed_from(random_state: int | RandomState | None) -> int:
    if isinstance(random_state, RandomState):
        return int(random_state.randint(2**31 - 1))
    return int(random_state or 0)


def check_label(name: str, value: object) -> None:
    if value is not None and not isinstance(_plain(value), str | int | float):
        raise InputError(f"{name} must be one label, not {value!r}")


def class_number(name: str, label: object, classes: Sequence[Label]) -> int:
    """Return the number of the class that a parameter names. An error opens with ``name``."""
    if (found := _find_class(label, classes)) is None:
        known = first_few(list(map(spell_label, classes)))
        advice = (
            ". scikit-learn's cross_val_predict numbers the sorted labels from 0 before it asks "
            "for probabilities: there, give the label's number"
        ) * (list(classes) == list(range(len(classes))))
        raise InputError(f"{name} {label!r}, but y has no such label; it has {known}{advice}")
    return found


def abstention(abstain: object, classes: Sequence[Label]) -> Label:
    """Return the label that ``abstain`` names: a class, or else a new label of the same type."""
    if (found := _find_class(abstain, classes)) is not None:
        return classes[found]
    kind, text = type(classes[0]), str(_plain(abstain))
    try:
        if kind is str or (kind is not bool and abs(float(text)) < 2**63):
            return kind(text)
    except ValueError:
        pass
    raise InputError(
        f"abstain is {abstain!r}, but labels are all of one type, and y has "
        f"{first_few(list(map(spell_label, classes)))}: give one like those, or give y as text"
    )


def first_few(names: Sequence[str]) -> str:
    """Join up to ten names for a message."""
    return ", ".join(names[:10]) + f" and {len(names) - 10} more" * (len(names) > 10)


def _find_class(label: object, classes: Sequence[Label]) -> int | None:
    """Find the class that the label equals or, as on a command line, spells."""
    label = _plain(label)
    spellings = [str(k).lower() if isinstance(k, bool) else str(k) for k in classes]
    for wanted, among in ((label, classes), (str(label), spellings)):
        if wanted in among:
            return list(among).index(wanted)
    if isinstance(label, str) and not isinstance(classes[0], str):
        spelled = [k for k, s in enumerate(spellings) if s.removesuffix(".0") == label.lower()]
        return next(iter(spelled), None)
    return None


def _plain(value: Any) -> Any:
    """Convert a NumPy scalar to a Python one."""
    return value.item() if getattr(value, "shape", None) == () else value
