"""The errors and warnings that gpurules raises on purpose."""

import numbers


class InputError(ValueError):
    """Data, a parameter or a model file cannot be used. The message names the cause."""


class BackendError(RuntimeError):
    """The backend that was asked for cannot run here, or has too little memory."""


class RuleWarning(UserWarning):
    """A fit succeeded, but the model is not what the user will expect."""


class IgnoredColumnWarning(RuleWarning):
    """A column that is not constant was not learned from."""


def require_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
