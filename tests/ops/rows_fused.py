"""The ops that a GPU build saves, and the toolkits' custom ops."""

import math

import numpy as np
import paddle
import paddle.incubate.nn.functional as fused
import paddle.nn.functional as F
from paddle import _C_ops

import deformable_attention
from ops.formulas import by_formula, custom_op, gpu_op
from ops.row import H, Input, N, Row, W, call, f32, f64, given, i32, i64

erf = np.vectorize(math.erf)


def attention(q, k, v, mask=0.0, lead=None, scale=None):
    """Query i sees the keys up to i + lead."""
    k, v = (np.repeat(x, q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) * (scale or q.shape[3] ** -0.5) + mask
    weights = np.exp(scores) * (1 if lead is None else np.tri(*scores.shape[2:], lead))
    return np.einsum("bhqk,bkhd->bqhd", np.nan_to_num(weights / weights.sum(3, keepdims=True)), v)


def flash(q, k, v, mask=None, causal=False, is_test=True):
    return gpu_op("flash_attn", q, k, v, None, mask, 0.1, causal, False, is_test, "")[0]


def efficient(q, k, v, bias=None, causal=False, scale=-1.0, dropout=0.0):
    rest = *[None] * 6, causal, dropout, scale, True
    return gpu_op("memory_efficient_attention", q, k, v, bias, *rest)[0]


def packed_attention(qkv):
    q = qkv[:, :, :-2].reshape(*qkv.shape[:2], -1, qkv.shape[4])
    return attention(q, qkv[:, :, -2], qkv[:, :, -1], lead=0)


def causal_softmax(x):
    weights = np.tril(np.exp(x))
    return weights / weights.sum(-1, keepdims=True)


def hiding(*shape):
    """Its first query sees no key."""

    def draw(rng, size):
        mask = np.where(rng.random(size) < 0.3, -np.inf, rng.random(size)).astype("float32")
        mask[..., 0, :] = -np.inf
        return mask

    return Input(shape, draw)


Q, KV, FEWER_HEADS = f32(N, H, 4, 8), f32(N, W, 4, 8), f32(N, H, 2, 8)
ATTENTION = [
    Row(
        "flash_attn",
        "causal with fewer key heads",
        by_formula(
            call(flash, causal=True),
            call(attention, lead=0),
        ),
        *(Q, FEWER_HEADS, FEWER_HEADS),
    ),
    Row(
        "flash_attn",
        "causal with more keys",
        by_formula(call(flash, causal=True), attention),
        *(f32(1, 2, 4, 8), f32(1, 3, 4, 8), f32(1, 3, 4, 8)),
        refused="pass the mask as attn_mask",
    ),
    Row(
        "memory_efficient_attention",
        "dropout in eval mode",
        by_formula(call(efficient, dropout=0.1), attention),
        *(Q, KV, KV),
        refused="p=0",
    ),
    Row("flash_attn", "mask", by_formula(flash, attention), Q, KV, KV, hiding(N, 1, H, W)),
    Row(
        "flash_attn",
        "training",
        by_formula(call(flash, is_test=False), attention),
        Q,
        KV,
        KV,
        refused="eval mode",
    ),
    Row(
        "flash_attn_qkvpacked",
        "causal",
        by_formula(
            lambda x: gpu_op("flash_attn_qkvpacked", x, None, None, 0.0, True, False, True, "")[0],
            packed_attention,
        ),
        f32(N, H, 4, 2, 8),
    ),
    Row(
        "memory_efficient_attention",
        "causal",
        by_formula(call(efficient, causal=True), call(attention, lead=0)),
        *(Q, KV, f32(N, W, 4, 4)),
    ),
    Row(
        "memory_efficient_attention",
        "bias and scale",
        by_formula(call(efficient, scale=0.2), call(attention, scale=0.2)),
        *(Q, KV, KV, f32(N, 4, H, W)),
    ),
    Row(
        "fused_softmax_mask", "mask", _C_ops.fused_softmax_mask, f32(N, 2, 8, 32), f32(N, 1, 8, 32)
    ),
    Row(
        "fused_softmax_mask_upper_triangle",
        "square",
        by_formula(_C_ops.fused_softmax_mask_upper_triangle, causal_softmax),
        f32(N, 2, 32, 32),
    ),
]


def rotated(x, sines, cosines, by_neighbours):
    front, rest = np.split(x, [sines.shape[-1]], -1)
    if by_neighbours:
        turned = np.stack([-front[..., 1::2], front[..., ::2]], -1).reshape(front.shape)
    else:
        first, second = np.split(front, 2, -1)
        turned = np.concatenate([-second, first], -1)
    return np.concatenate([front * cosines + turned * sines, rest], -1)


def rotated_by_time(*tensors):
    angles = np.arange(len(tensors[0]))[:, None, None, None] * 500.0 ** -(np.arange(8) // 2 / 4)
    return [rotated(x, np.sin(angles), np.cos(angles), True) for x in tensors]


def rope(*arguments):
    return gpu_op("fused_rotary_position_embedding", *arguments)


ROTARY = [
    Row(
        "fused_rotary_position_embedding",
        "time first without tables",
        by_formula(call(rope, None, None, None, True, True, 500.0), rotated_by_time),
        *(f32(H, N, 4, 8), f32(H, N, 2, 8), f32(H, N, 2, 8)),
    ),
    *(
        Row(
            "fused_rotary_position_embedding",
            f"halves with tables of {width}",
            by_formula(
                lambda q, sin, cos, at: rope(q, None, None, sin, cos, at, False, False, 1e4)[0],
                lambda q, sin, cos, at: rotated(q, sin[0, at], cos[0, at], False),
            ),
            *(Q, f32(1, 12, 1, width), f32(1, 12, 1, width), i64(N, H, low=0, high=11)),
        )
        for width in (8, 4)
    ),
]


def rms_norm(x, scale, bias=0.0):
    axes = tuple(range(-scale.ndim, 0))
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + 0.1) * scale + bias


def layer_norm(x, scale, bias):
    return rms_norm(x - x.mean(-1, keepdims=True), scale, bias)


X, ROW = f32(N, H, 8), f32(8)
NORMS = [
    Row(
        "rms_norm",
        "two axes",
        by_formula(lambda x, scale: gpu_op("rms_norm", x, scale, [3, 8], 0.1)[0], rms_norm),
        *(f32(N, 3, 8), f32(3, 8)),
    ),
    *(
        Row(
            op,
            "last axis",
            by_formula(lambda *x, op=op: gpu_op(op, *x, 0.1)[0], f),
            *given,
        )
        for op, f, given in [
            ("fast_rms_norm", rms_norm, (X, ROW)),
            ("fused_rms_norm_ext", rms_norm, (X, ROW)),
            ("fast_ln", layer_norm, (X, ROW, ROW)),
        ]
    ),
    Row(
        "fused_rms_norm_quant",
        "residual",
        by_formula(
            lambda x, w, b, bias, rest: fused.fused_rms_norm(x, w, b, 0.1, 2, bias, rest)[:2],
            lambda x, w, b, bias, rest: [rms_norm(x + bias + rest, w, b), x + bias + rest],
        ),
        *(X, ROW, ROW, ROW, X),
    ),
    Row(
        "fused_rms_norm_quant",
        "quantised",
        lambda x, w: fused.fused_rms_norm(x, w, None, 0.1, 2, None, None, 0.5, 0, 127, -127)[0],
        *(X, ROW),
        refused="quantises",
    ),
    Row(
        "fused_bias_residual_layernorm",
        "residual",
        by_formula(
            lambda x, w, b, bias, rest: fused.fused_layer_norm(x, w, b, 0.1, 2.0, 2, bias, rest)[
                :2
            ],
            lambda x, w, b, bias, rest: [
                layer_norm(x + bias + 2 * rest, w, b),
                x + bias + 2 * rest,
            ],
        ),
        *(X, ROW, ROW, ROW, X),
    ),
    Row(
        "fused_bias_residual_layernorm",
        "only the sum",
        by_formula(
            lambda x, rest: fused.fused_layer_norm(x, None, None, 0.1, 1.0, 2, None, rest)[0],
            np.add,
        ),
        *(X, X),
    ),
]


def activations(x, bias):
    y = x + bias
    gelu, silu = y * (1 + erf(y / 2**0.5)) / 2, y / (1 + np.exp(-y))
    return [gelu, y.clip(0), gelu[..., :4] * y[..., 4:], silu[..., :4] * y[..., 4:]]


def linear_activations(x, weight, bias):
    y = x @ weight.T + bias
    return [y, y.clip(0), y * (1 + np.tanh((2 / np.pi) ** 0.5 * (y + 0.044715 * y**3))) / 2]


def depthwise_sum(x, weight, bias):
    """For a kernel that covers the whole image."""
    axes = tuple(range(2, x.ndim))
    return (x * weight[:, 0]).sum(axes, keepdims=True) + bias.reshape(-1, *[1] * len(axes))


ACTIVATIONS = [
    Row("swiglu", "one and two operands", lambda x, y: [F.swiglu(x), F.swiglu(x, y)], X, X),
    Row(
        "fused_bias_act",
        "methods",
        by_formula(
            lambda x, bias: [
                gpu_op(
                    "fused_bias_act", x, bias, None, None, None, name, "default", -1.0, 0, 0.0, 0.0
                )[0]
                for name in ("gelu", "relu", "geglu", "swiglu")
            ],
            activations,
        ),
        *(X, ROW),
        lowest=9,
    ),
    Row(
        "fused_gemm_epilogue",
        "activations",
        by_formula(
            lambda *x: [
                gpu_op("fused_gemm_epilogue", *x, False, True, name)[0]
                for name in ("none", "relu", "gelu")
            ],
            linear_activations,
        ),
        *(f32(N, 8, low=-1, high=1), f32(3, 8, low=-1, high=1), f32(3)),
    ),
    *(
        Row(
            f"depthwise_conv{rank}d_bias",
            "whole image",
            by_formula(
                call(
                    lambda *x, rank=rank: gpu_op(f"depthwise_conv{rank}d_bias", *x)[0],
                    *([1] * rank, [0] * rank, "EXPLICIT", 3, [1] * rank, layout),
                ),
                depthwise_sum,
            ),
            *(f32(N, 3, *[2] * rank), f32(3, 1, *[2] * rank), f32(3)),
        )
        for rank, layout in [(2, "NCHW"), (3, "NCDHW")]
    ),
]


def statistics(x):
    return [
        _C_ops.var(x, [0, -1], True, True, 2.0),
        _C_ops.var(x, [], False, False, 0.0),
        _C_ops.std(x, [1], False, True, 1.0),
    ]


REDUCTIONS = [
    Row("var std", "corrections", statistics, f32(N, H, W)),
    Row("var std", "float64", statistics, f64(N, H, W, low=1000, high=1001)),
    Row(
        "nansum",
        "axes and dtypes",
        lambda x, y: [
            _C_ops.nansum(x, [1], None, True),
            _C_ops.nansum(x, [], paddle.float64, False),
            _C_ops.nansum(y, [0], None, False),
        ],
        given([[1, np.nan, 2], [np.nan] * 3], second=[[np.inf, np.nan, 1]]),
        i32(N, W),
    ),
    Row(
        "max_with_index min_with_index",
        "axes",
        by_formula(
            lambda x: [
                *gpu_op("max_with_index", x, 1, False, False)[:2],
                *gpu_op("min_with_index", x, 0, False, False)[:2],
            ],
            lambda x: [x.max(1), x.argmax(1), x.min(0), x.argmin(0)],
        ),
        f32(N, H, W),
    ),
]

LEVELS = [(3, 4), (2, 2)]


def deformable(value, locations, weights, _shapes, _starts):
    value, locations, weights = map(paddle.to_tensor, (value, locations, weights))
    return deformable_attention.formula(value, LEVELS, locations, weights).numpy()


def sampled_3d(x, grid):
    return F.grid_sample(*map(paddle.to_tensor, (x, grid)), "bilinear", "border", False).numpy()


def corners(box):
    """As complex numbers, counter-clockwise."""
    x, y, width, height, angle = box
    signs = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    return [x + 1j * y + (a * width + 1j * b * height) / 2 * np.exp(1j * angle) for a, b in signs]


def sides(points):
    return zip(points, points[1:] + points[:1], strict=True)


def rotated_overlap(first, second):
    """By clipping one box with each side of the other."""
    shared = corners(first)
    for start, end in sides(corners(second)):
        clipped = []
        for p, q in sides(shared):
            a, b = (((z - start) / (end - start)).imag for z in (p, q))
            clipped += [p] * int(a >= 0)
            if a * b < 0:
                clipped.append(p + (q - p) * a / (a - b))
        shared = clipped
    area = sum((p.conjugate() * q).imag for p, q in sides(shared)) / 2
    return area / (first[2] * first[3] + second[2] * second[3] - area)


def rotated_overlaps(rows, columns):
    return np.array([[rotated_overlap(a, b) for b in columns] for a in rows])


def rotated_nms(boxes, scores):
    kept = []
    for i in np.argsort(-scores, kind="stable"):
        if all(rotated_overlap(boxes[i], boxes[j]) <= 0.2 for j in kept):
            kept.append(i)
    return np.int64(kept)


def rotated_boxes(count):
    low, high = [100, 100, 3, 3, -3], [125, 125, 20, 20, 3]
    return Input((count, 5), lambda rng, size: rng.uniform(low, high, size).astype("float32"))


CUSTOM = [
    Row(
        "ms_deform_attn",
        "two levels",
        custom_op("ms_deform_attn", deformable, im2col_step=64),
        *(
            f32(N, 16, 2, 4),
            f32(N, H, 2, 2, 3, 2, low=-0.2, high=1.2),
            f32(N, H, 2, 2, 3, low=0, high=0.3),
        ),
        *(given(numbers, "int64") for numbers in deformable_attention.level_arrays(LEVELS)),
    ),
    Row(
        "grid_sample_3d",
        "border",
        custom_op(
            "grid_sample_3d",
            sampled_3d,
            mode="bilinear",
            padding_mode="border",
            align_corners=False,
        ),
        *(f32(N, 2, 3, 4, W), f32(N, 2, H, 2, 3, low=-1.3, high=1.3)),
    ),
    Row(
        "grid_sample_3d",
        "nearest rounds halves away from zero",
        custom_op(
            "grid_sample_3d",
            lambda x, grid: np.float64([0, 10, 20, 30, 50, 0]).reshape(1, 1, 1, 1, 6),
            mode="nearest",
            padding_mode="zeros",
            align_corners=True,
        ),
        given([[[[[10, 20, 30, 40, 50]]]]]),
        given([[[[[at / 2 - 1, 0, 0] for at in (-0.5, -0.25, 0.5, 1.5, 4.25, 4.5)]]]]),
    ),
    Row(
        "rbox_iou",
        "random",
        custom_op("rbox_iou", rotated_overlaps),
        rotated_boxes(H),
        rotated_boxes(W),
    ),
    Row(
        "nms_rotated",
        "random",
        custom_op("nms_rotated", rotated_nms, "int64", threshold=0.2),
        *(rotated_boxes((20, 9)), f32((20, 9))),
        opsets=[11, 18],
    ),
]
ROWS = [*ATTENTION, *ROTARY, *NORMS, *ACTIVATIONS, *REDUCTIONS, *CUSTOM]
