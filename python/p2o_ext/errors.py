"""The exception that users see, and the escaping of model text in messages."""

from __future__ import annotations

_LONGEST_NAME = 200


class ExportError(Exception):
    """The model cannot be exported as asked. The message gives the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__("\n".join(map(printable, message.split("\n"))))


class OptionError(ExportError, ValueError):
    """An argument is wrong."""


def printable(text: str) -> str:
    """Spell out control characters, so that text from a model cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(name: object) -> str:
    """A name from the model, on one line and of bounded length."""
    text = str(name)
    return f"'{printable(text[:_LONGEST_NAME])}{'...' if len(text) > _LONGEST_NAME else ''}'"
