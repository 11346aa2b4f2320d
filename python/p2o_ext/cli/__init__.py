"""The p2o-ext command."""

from __future__ import annotations

import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from p2o_ext.errors import ExportError

_INTERRUPTED = 128 + signal.SIGINT


def main(argv: Sequence[str] | None = None, stands_in: bool = False) -> int:
    stands_in = stands_in or Path(sys.argv[0]).stem == "paddle2onnx"
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A model's names may not fit the terminal.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _log_on_stderr(), _cleanup_on_sigterm():
            return _run(words, stands_in)
    except ExportError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:  # As in `p2o-ext ops | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _run(words: list[str], stands_in: bool) -> int:
    # Ctrl-C inside an extension's import can crash it, or come out as another error.
    with _interrupts_deferred(), _modules_kept_from_collector():
        from p2o_ext import api  # noqa: F401
        from p2o_ext.cli import commands, paddle2onnx_flags
        from p2o_ext.cli.arguments import parse

    if stands_in or paddle2onnx_flags.are_used_in(words):
        return paddle2onnx_flags.run(words, stands_in)
    return commands.run(parse(words))


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    came: list[int] = []
    earlier = {
        number: signal.signal(number, lambda number, _: came.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if came:
        signal.raise_signal(came[0])


@contextmanager
def _modules_kept_from_collector() -> Iterator[None]:
    """They are never garbage, and searching them over and over takes a fifth of a small export."""
    if "onnx" in sys.modules:  # Called from a program, whose collector is its own affair.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _Labelled(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{'note' if record.levelno < logging.WARNING else 'warning'}: {record.getMessage()}"


@contextmanager
def _log_on_stderr() -> Iterator[None]:
    log, handler = logging.getLogger("p2o_ext"), logging.StreamHandler()
    handler.setFormatter(_Labelled())
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def _cleanup_on_sigterm() -> Iterator[None]:
    """Unwind as on Ctrl-C, which removes the temporary files and stops the worker."""
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
