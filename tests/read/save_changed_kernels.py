"""Write data/changed_kernels_VERSION: the ops whose results differ between Paddle's releases.

cd tests && python -m read.save_changed_kernels    # With Paddle 2.6.2, 3.0.0, 3.1.1 and 3.2.2.
"""

import itertools
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F

from ops.save_paddle2_ops import save_with_results

FOLDER = Path(__file__).parents[1] / "data" / f"changed_kernels_{paddle.__version__[:3]}"
RESIZES = {
    "NCW": ["linear"],
    "NCHW": ["nearest", "bilinear", "bicubic"],
    "NCDHW": ["nearest", "trilinear"],
}


def feed(rng, width):
    return {
        "row": rng.standard_normal((1, 1, width), "float32"),
        "scale": np.float32([0.7]),
        "volume": rng.standard_normal((1, 1, 2, 4, 4), "float32"),
        "grid": np.float32(rng.integers(-12, 13, (1, 2, 4, 8, 3)) / 8),
        "ties": np.float32([0.5, -0.5, 1.5, -2.5, 0.25, 1e-9, 0, 25]),
    }


def graph(row, scale, volume, grid, ties):
    yield from (ties.round(), F.hardshrink(ties), ties == ties * 0, ties != ties * 0)
    yield paddle.trace(volume, 1, 4, 3)
    if paddle.__version__ >= "3":
        yield from (ties.round(1), ties.round(-1))
    for padding, align in itertools.product(["zeros", "border", "reflection"], [False, True]):
        yield F.grid_sample(volume, grid, "nearest", padding, align)
        yield F.grid_sample(volume[:, 0], grid[:, 0, :, :, :2], "nearest", padding, align)
    for layout, modes in RESIZES.items():
        others = len(layout) - 3
        x = (
            paddle.concat([row, -row]).reshape([1, 1, *[1] * (others - 1), 2, -1])
            if others
            else row
        )
        for mode in modes:
            yield F.interpolate(x, [1] * (others + 1), mode=mode, data_format=layout)
            for factor in (0.7, 1.7, 0.125):
                yield F.interpolate(x, None, [1.0] * others + [factor], mode, data_format=layout)
    yield F.interpolate(row, scale_factor=scale, mode="linear", data_format="NCW")


def main():
    paddle.enable_static()
    rng = np.random.default_rng(0)
    feeds = [feed(rng, 10), feed(rng, 11)]
    inputs = [
        paddle.static.data(name, [1, 1, -1] if name == "row" else x.shape, "float32")
        for name, x in feeds[0].items()
    ]
    save_with_results(FOLDER, inputs, [*graph(*inputs)], feeds)


if __name__ == "__main__":
    main()
