"""Checks of estimators' parameters, with messages that name the parameter."""

from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

from numpy.random import RandomState

from gpurules.errors import InputError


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
    """One string stands for a list of one."""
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
