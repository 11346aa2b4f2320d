"""Saved models that call PaddleDetection's ms_deformable_attn, made without the op's library.

A graph calls `marked`, which computes the op's formula between markers. `call_custom_op` then
rewrites the saved file so that the custom op takes the formula's place.
"""

import json

import numpy as np
import paddle
import paddle.nn.functional as F

_MARKER = "conj"  # The identity on real numbers, and of no other use in these models.


def level_arrays(levels):
    """The op's second and third operand, for a list of (height, width)."""
    shapes = np.array(levels, "int64")
    return shapes, np.cumsum(shapes.prod(1)) - shapes.prod(1)


def random_operands(rng, levels, images=1, queries=5, heads=2, width=8, points=3, margin=0.3):
    """The value, the locations, which lie up to `margin` outside the maps, and the weights."""
    shape = images, queries, heads, len(levels), points
    return [
        rng.standard_normal((images, sum(h * w for h, w in levels), heads, width), "float32"),
        rng.uniform(-margin, 1 + margin, (*shape, 2)).astype("float32"),
        rng.uniform(0, 2 / (len(levels) * points), shape).astype("float32"),
    ]


def formula(value, levels, locations, weights):
    """The op in Paddle's own ops: one grid_sample per level, and one weighted sum."""
    heads, width = value.shape[2:]
    points = weights.shape[4]
    maps = value.transpose([0, 2, 3, 1]).split([h * w for h, w in levels], 3)
    grids = (2 * locations - 1).transpose([0, 2, 1, 3, 4, 5]).flatten(0, 1)
    samples = [
        F.grid_sample(maps[i].reshape([-1, width, *size]), grids[:, :, i], align_corners=False)
        for i, size in enumerate(levels)
    ]
    shares = weights.transpose([0, 2, 1, 3, 4]).reshape([0, 0, 0, len(levels) * points])
    sums = (paddle.concat(samples, 3) * shares.flatten(0, 1).unsqueeze(1)).sum(3)
    return sums.reshape([-1, heads * width, paddle.shape(sums)[2]]).transpose([0, 2, 1])


def marked(value, levels, locations, weights, fed_levels=None):
    """`fed_levels` are tensors that stand for level_arrays(levels), which are constant if not."""
    shapes, starts = fed_levels or map(paddle.assign, level_arrays(levels))
    value, shapes, starts, locations, weights = map(
        paddle.conj, (value, shapes, starts, locations, weights)
    )
    keep_alive = (shapes.sum() + starts.sum()).astype(value.dtype) * 0
    return paddle.conj(formula(value, levels, locations, weights) + keep_alive)


def call_custom_op(folder):
    """For a saved model that used `marked` once. The formula stays behind as dead code."""
    path = folder / "model.json"
    model = json.loads(path.read_text())
    ops = model["program"]["regions"][0]["blocks"][0]["ops"]
    *operands, result = (op for op in ops if op["#"] == f"1.{_MARKER}")
    result.update({"#": "3.ms_deformable_attn", "A": [], "I": [op["I"][0] for op in operands]})
    path.write_text(json.dumps(model))
