"""Compile a model for the RK3588, and run it in RKNN Toolkit's simulator."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Run = Callable[[dict[str, NDArray[Any]]], list[NDArray[Any]]]


def load(model: Path, inputs: list[str], outputs: list[str]) -> Run:
    from rknn.api import RKNN

    toolkit = RKNN()
    toolkit.config(target_platform="rk3588")
    if toolkit.load_onnx(str(model)):
        raise RuntimeError("the toolkit cannot read the model")
    if toolkit.build(do_quantization=False):
        raise RuntimeError("the toolkit cannot compile the model")
    if toolkit.init_runtime():
        raise RuntimeError("the simulator does not start")
    logging.getLogger("p2o_ext.runtime").info("The numbers are the RK3588 simulator's, in float16.")

    def run(feed: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        arrays = [np.atleast_1d(feed[name]) for name in inputs]
        # The simulator's preparation of an image fails on a 0-D input.
        as_given = [int(feed[name].ndim == 0) for name in inputs]
        results = toolkit.inference(arrays, ["nchw"] * len(inputs), inputs_pass_through=as_given)
        if results is None or len(results) != len(outputs):
            raise RuntimeError("the simulator did not give every output")
        return list(results)

    return run
