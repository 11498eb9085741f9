"""The errors and warnings that gpurules raises on purpose."""


class InputError(ValueError):
    """Data, a parameter or a model file cannot be used. The message names the cause."""


class BackendError(RuntimeError):
    """The backend that was asked for cannot run here, or has too little memory."""


class RuleWarning(UserWarning):
    """A fit succeeded, but the model is not what the user will expect."""
