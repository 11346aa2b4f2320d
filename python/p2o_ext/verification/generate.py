"""Plausible sizes for a source's inputs."""

from __future__ import annotations

from collections.abc import Sequence

from p2o_ext.read.config import configured_image_size
from p2o_ext.results import TensorInfo
from p2o_ext.samples import generate
from p2o_ext.source import ModelSource


def example_shapes(source: ModelSource, inputs: Sequence[TensorInfo]) -> dict[str, tuple[int, ...]]:
    image = configured_image_size(source.saved.path.parent)
    return generate.example_shapes(source.saved.program, inputs, image)
