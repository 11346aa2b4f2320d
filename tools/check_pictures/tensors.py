"""Compare the tensors that an exported file gives its network with the toolkit's."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import paddle
from paddle.static import InputSpec

import p2o_ext
from p2o_ext.runtimes import onnxruntime

from .configurations import Configuration
from .oracle import network_inputs

NAMES = ("image", "im_shape", "scale_factor")
#: (height, width): odd, tiny, very wide, tall, where float64 rounds a size down, and past limits.
SIZES = ((97, 131), (5, 9), (30, 2101), (701, 203), (1175, 1500), (2200, 4101))

Run = Callable[[dict], list]


class _Echo(paddle.nn.Layer):
    def forward(self, image: Any, im_shape: Any, scale_factor: Any) -> list[Any]:
        return [-image, -im_shape, -scale_factor]


def save_echo(folder: Path) -> Path:
    """A model with a detector's inputs, which returns them negated."""
    shapes = ([None, 3, None, None], [None, 2], [None, 2])
    spec = [InputSpec(shape, name=name) for name, shape in zip(NAMES, shapes, strict=True)]
    paddle.jit.save(_Echo(), str(folder / "model"), input_spec=spec)
    return folder


def export_echo(
    echo: Path, file: Path, load: Callable[..., Run] = onnxruntime.load, **options: Any
) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    """Returns a function from a batch of pictures to the network's inputs."""
    exported = p2o_ext.export(echo, save_file=file, **options)
    run = load(file, ["image"], [output.name for output in exported.outputs])
    return lambda batch: {name: -x for name, x in zip(NAMES, run({"image": batch}), strict=True)}


def picture_for(configuration: Configuration, height: int, width: int) -> np.ndarray:
    """Noise, in which the smallest shift shows.

    Later releases of OpenCV than PaddleX's warp without rounding to 1/32 of a pixel. With those,
    a warp gets a picture that is smooth enough to hide that, and dark at its edges.
    """
    if configuration.warps and not cv2.__version__.startswith("4.10."):
        rows, columns = (np.sin(np.linspace(0, np.pi, side)) ** 2 for side in (height, width))
        peak = min(255, 2 * height, 2 * width)
        return (np.outer(rows, columns)[..., None] * [1, 0.7, 0.4] * peak).astype("uint8")
    return np.random.default_rng([height, width]).integers(0, 256, (height, width, 3), "uint8")


def grey_levels_off(
    configuration: Configuration, runs: Iterable[Callable], sizes: Iterable[tuple[int, int]]
) -> list[float]:
    """The largest difference for each run. It is infinite if a shape or a scale is wrong."""
    worst = dict.fromkeys(runs, 0.0)
    for size in sizes:
        picture = picture_for(configuration, *size)
        expected = network_inputs(configuration.reader, configuration.document, picture)
        for run in worst:
            levels = _difference(run(picture[None]), expected) / configuration.grey_level
            worst[run] = max(worst[run], levels)
    return list(worst.values())


def _difference(got: dict, expected: dict) -> float:
    for name, array in expected.items():
        if got[name].shape != (1, *array.shape) or got[name].dtype != np.float32:
            return np.inf
        if name != "image" and not np.allclose(got[name][0], array, rtol=1e-6, atol=0):
            return np.inf
    return float(np.nan_to_num(np.abs(got["image"][0] - expected["image"]).max(), nan=np.inf))
