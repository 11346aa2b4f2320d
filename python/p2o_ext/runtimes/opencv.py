"""Run a model in OpenCV's dnn module. Its results can gain axes of size 1."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Run = Callable[[dict[str, NDArray[Any]]], list[NDArray[Any]]]


def load(model: Path, inputs: list[str], outputs: list[str]) -> Run:
    import cv2

    net = cv2.dnn.readNetFromONNX(str(model))

    def run(feed: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        for name in inputs:
            # A bare array's third axis would be read as an image's channels.
            net.setInput(cv2.Mat(feed[name], wrap_channels=False), name)
        results = net.forward(outputs)
        return [np.empty(0, np.float32) if x is None else np.array(x) for x in results]

    return run
