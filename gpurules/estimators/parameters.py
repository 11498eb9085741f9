"""Checks of estimators' parameters, with messages that name the parameter."""

from collections.abc import Collection
from numbers import Integral, Real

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


def check_random_state(value: object) -> None:
    if not isinstance(value, RandomState):
        check_count("random_state", value, least=0, optional=True)


def seed_from(random_state: int | RandomState | None) -> int:
    if isinstance(random_state, RandomState):
        return int(random_state.randint(2**31 - 1))
    return int(random_state or 0)
