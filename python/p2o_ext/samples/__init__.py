"""Real and generated inputs of a model."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import NDArray

from p2o_ext.samples.series import Picture, Samples, open_samples

__all__ = ["NamedFeed", "Picture", "Samples", "open_samples"]


class NamedFeed(NamedTuple):
    #: For messages: the file that it came from, or its number.
    name: str
    #: By the names of the ONNX model's inputs, in their order and with their dtypes.
    feed: dict[str, NDArray[Any]]
