"""The exception for invalid input, and the checks that raise it."""

from collections.abc import Collection


class InputError(ValueError):
    """A file, setting or argument is invalid. The message is one line that names it and how to correct it."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_choice(key: str, value: object, choices: Collection[str]) -> None:
    require(value in choices, f"{key}={value} is not known: choose from {', '.join(choices)}")


def require_positive(prefix: str, settings: object, *keys: str) -> None:
    """Raise InputError unless each named attribute of `settings` is None or finite and positive."""
    for key in keys:
        value = getattr(settings, key)
        require(value is None or 0 < value < float("inf"), f"{prefix}.{key}={value} must be above 0")


def require_fraction(prefix: str, settings: object, *keys: str) -> None:
    """Raise InputError unless each named attribute of `settings` is None or in [0, 1]."""
    for key in keys:
        value = getattr(settings, key)
        require(value is None or 0 <= value <= 1, f"{prefix}.{key}={value} must lie between 0 and 1")


def summarize_exception(error: BaseException) -> str:
    """The first line of the message, or the class name if the message is empty."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
