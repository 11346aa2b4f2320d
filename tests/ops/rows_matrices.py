"""Diagonals, products and linear algebra."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops, linalg

from ops.row import H, Input, N, Row, W, call, f32, f64, given, i64, on_each


def definite(dtype, *shape):
    def draw(rng, size):
        x = rng.uniform(-1, 1, size)
        return (x @ x.swapaxes(-1, -2) + np.eye(size[-1])).astype(dtype)

    return Input(shape, draw)


#: Elimination must swap rows in the first, and meets a zero pivot in the second.
AWKWARD = given([[[0, 2, 1], [1, 0, 3], [4, 1, 0]], [[0, 1, 2], [0, 3, 4], [0, 5, 7]]])
MATRICES, RIGHT = definite("float32", N, 3, 3), f32(N, 3, W)
DIAGONALS = [
    Row(
        "diagonal",
        "offsets and axes",
        lambda x: [x.diagonal(), x.diagonal(2, -1, 1), x.diagonal(-3, 1, 2)],
        f32(N, H, W),
    ),
    Row(
        "trace",
        "offsets",
        on_each(lambda x: [x.trace(), x.trace(-2, 2, 1)]),
        f32(N, H, W),
        i64(2, 3, 4),
    ),
    Row(
        "diag",
        "vectors and matrices",
        on_each(lambda x: [paddle.diag(x), paddle.diag(x, 2, 7), paddle.diag(x, -1)]),
        *(f32(W), f32(H, W), i64(3)),
    ),
    Row(
        "diag_embed",
        "axes",
        lambda x: [paddle.diag_embed(x), paddle.diag_embed(x, -2, 2, 0)],
        f32(N, W),
    ),
    Row(
        "fill_diagonal_tensor",
        "offsets and axes",
        lambda x, y, z: [
            paddle.diagonal_scatter(x, y, 1, 0, 2),
            paddle.diagonal_scatter(x, z, -2, 2, 0),
        ],
        *(f32(4, 2, 5), f32(2, 4), f32(2, 3)),
    ),
    Row(
        "tril_indices triu_indices",
        "offsets",
        lambda x: [paddle.tril_indices(3, 4, 1) + x, paddle.triu_indices(4, 3, -1, "int32")],
        i64(),
    ),
]
PRODUCTS = [
    Row(
        "kron",
        "ranks",
        lambda x, y: [paddle.kron(x, y), paddle.kron(y, x)],
        f32(N, 2, W),
        f32(H, 3),
    ),
    Row(
        "cross",
        "an unknown size of 3",
        paddle.cross,
        f32((3, 2), (1, 3), 3),
        f32((3, 2), (1, 3), 3),
    ),
    Row("cross", "axes", lambda x, y: [x.cross(y), x.cross(y, -1)], f32(3, N, 3), f32(3, N, 3)),
    Row(
        "multi_dot",
        "vectors at the ends",
        lambda *x: linalg.multi_dot(list(x)),
        f32(3),
        f32(3, 4),
        f32(4, 2),
        f32(2),
    ),
    Row("bilinear", "bias", F.bilinear, f32(N, 3), f32(N, 4), f32(5, 3, 4), f32(1, 5)),
    Row(
        "spectral_norm",
        "second axis",
        call(_C_ops.spectral_norm, 1, 3, 1e-3),
        *(f32(2, 4, 3), f32(4), f32(6)),
    ),
    Row(
        "renorm", "orders", lambda x: [x.renorm(2.0, 1, 7.0), x.renorm(1.5, -1, 5.0)], f32(N, H, W)
    ),
]
SYSTEMS = [
    Row("det", "batches", on_each(linalg.det), f32(N, 4, 4), AWKWARD, f64(3, 3), f32(N, 1, 1)),
    Row("slogdet", "batches", on_each(linalg.slogdet), f32(N, 4, 4), AWKWARD),
    Row("slogdet_v2", "batch", _C_ops.slogdet_v2, f32(N, 3, 3)),
    Row("cholesky", "both triangles", lambda x: [x.cholesky(), x.cholesky(True)], MATRICES),
    Row("solve", "matrices", linalg.solve, MATRICES, RIGHT),
    Row("solve", "vectors", linalg.solve, definite("float64", 2, 3, 3), f64(2, 3)),
    Row(
        "triangular_solve",
        "forms",
        lambda x, y: [
            linalg.triangular_solve(x, y),
            linalg.triangular_solve(x, y, False, True, True),
        ],
        *(MATRICES, RIGHT),
        opsets=[7, 18],
    ),
    Row(
        "cholesky_solve",
        "both triangles",
        lambda x, y: [linalg.cholesky_solve(x, y), linalg.cholesky_solve(x, y, True)],
        *(RIGHT, MATRICES),
        opsets=[7, 18],
    ),
    Row(
        "matrix_power",
        "exponents",
        lambda x: [x.matrix_power(n) for n in (0, 1, 5, -2)],
        definite("float32", 2, 3, 3),
    ),
]
ROWS = [*DIAGONALS, *PRODUCTS, *SYSTEMS]
