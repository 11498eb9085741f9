"""Checks of estimators' parameters, with messages that name the parameter."""

from collections.abc import Collection
from numbers import Integral, Real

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
