"""The exception that users see, and the escaping of model text in messages."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_NAME = 200


class ExportError(Exception):
    """The model cannot be exported as asked. The message gives the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__("\n".join(map(printable, message.split("\n"))))


class OptionError(ExportError, ValueError):
    """An argument is wrong."""


class InternalError(ExportError):
    """A bug in p2o_ext. Its cause is the exception that showed it."""

    @classmethod
    def of(cls, error: Exception, place: str = "") -> InternalError:
        return cls(
            f"p2o_ext has a bug{place}: {type(error).__name__}: {error!s:.300}\n"
            "This is no fault of your model. Please report it, with the model if you can."
        )


@contextmanager
def internal_errors_reported() -> Iterator[None]:
    """Within it, every failure is an ExportError, and a bug of ours says that it is one."""
    try:
        yield
    except ExportError:
        raise
    except MemoryError as error:
        raise ExportError(
            "There is not enough memory for this model. Free some or raise the process's limit, "
            "or export the model in parts."
        ) from error
    except Exception as error:
        raise InternalError.of(error) from error


def printable(text: str) -> str:
    """Spell out control characters, so that text from a model cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(name: object) -> str:
    """A name from the model, on one line and of bounded length."""
    text = str(name)
    return f"'{printable(text[:_LONGEST_NAME])}{'...' if len(text) > _LONGEST_NAME else ''}'"
