"""Real and generated inputs of a model."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import NDArray


class NamedFeed(NamedTuple):
    #: For messages: the file that it came from, or its number.
    name: str
    #: By the names of the ONNX model's inputs, with their dtypes.
    feed: dict[str, NDArray[Any]]
