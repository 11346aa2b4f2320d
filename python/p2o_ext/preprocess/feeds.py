"""Turn the user's samples into feeds of one ONNX model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from p2o_ext.options import Options
from p2o_ext.read.model import SavedModel
from p2o_ext.results import TensorInfo
from p2o_ext.samples import NamedFeed


def model_feeds(
    samples: Any, model: SavedModel, options: Options, inputs: Sequence[TensorInfo]
) -> Iterable[NamedFeed]:
    return [
        NamedFeed(f"sample {i}", {x.name: np.asarray(feed[x.name], x.dtype) for x in inputs})
        for i, feed in enumerate(samples)
    ]
