"""Inputs that are hard for box ops, and the ops that Paddle has no public function for."""

import numpy as np
import paddle


def boxes(rng, *shape, extent=10.0, dtype="float32"):
    low = rng.uniform(0, 0.6 * extent, (*shape, 2))
    size = rng.uniform(0.1 * extent, 0.5 * extent, (*shape, 2))
    return np.concatenate([low, low + size], -1).astype(dtype)


def awkward_boxes(rng, *shape, dtype="float32"):
    """On a grid of half pixels: twins, boxes that touch, and ones that are flat or inverted."""
    low = rng.integers(0, 8, (*shape, 2))
    return (np.concatenate([low, low + rng.integers(-1, 7, (*shape, 2))], -1) / 2).astype(dtype)


def distinct_scores(rng, *shape, dtype="float32"):
    count = int(np.prod(shape))
    return (
        ((rng.permutation(count) + rng.uniform(0.1, 0.9, count)) / max(count, 1))
        .reshape(shape)
        .astype(dtype)
    )


def tied_scores(rng, *shape, dtype="float32"):
    return (rng.integers(0, 9, shape) / 8).astype(dtype)


def multiclass_nms(bboxes, scores, rois_num=None, **given):
    attributes = {  # In the order of the op's signature.
        "score_threshold": 0.25,
        "nms_top_k": -1,
        "keep_top_k": -1,
        "nms_threshold": 0.25,
        "normalized": True,
        "nms_eta": 1.0,
        "background_label": -1,
    } | given
    return paddle._C_ops.multiclass_nms3(bboxes, scores, rois_num, *attributes.values())


def pooling_feed(rng, channels, counts, height, width, dtype="float32"):
    """Boxes on halves of a pixel, some of them inverted or outside the map."""
    low = rng.integers(-8, [2 * width + 8, 2 * height + 8], (sum(counts), 2))
    high = low + rng.integers(-3, [2 * width, 2 * height], low.shape)
    x = rng.standard_normal((len(counts), channels, height, width))
    return [x.astype(dtype), (np.concatenate([low, high], 1) / 2).astype(dtype), np.int32(counts)]
