import numpy as np
import paddle
import paddle.nn.functional as F

from ops.row import BIG, C, N, Row, W, big, call, f32, f64, flags, given, i32, i64, on_each


def every_way(function):
    def graph(x):
        if x.ndim == 0:
            return function(x)
        kept = [function(x, axis=axis, keepdim=True) for axis in (None, [0, -1])]
        return [function(x), function(x, axis=-1), function(x, axis=[0, 1]), *kept]

    return on_each(graph)


def reduction(op, *others, **options):
    graph = every_way(getattr(paddle, op))
    return [
        Row(op, "floats", graph, f32(N, 3, W, low=-2, high=2), f32(), f64(N, W)),
        *([Row(op, "integers", graph, *others, **options)] if others else []),
    ]


def norms(x, orders=(0, 1, 2, 3, 0.5, -1, np.inf, -np.inf)):
    return [paddle.linalg.vector_norm(x, float(p), axis=-1, keepdim=p > 1) for p in orders]


ROWS = [
    *reduction(
        "sum", i64(N, W, low=BIG, high=2 * BIG), i32(N, W, low=2**30, high=2**31 - 1), flags(N, W)
    ),
    *reduction("mean"),
    *reduction("prod", i64(N, 3, low=200, high=300), i32(N, 3), lowest=11),
    *(
        row
        for op in ("max", "min", "amax", "amin")
        for row in reduction(op, big(N, W), i32(N, W), i64(N, 40, low=-(2**33), high=2**33))
    ),
    *reduction("logsumexp"),
    Row("logsumexp", "large", call(paddle.logsumexp, -1), given([[1e3, 1e3 - 1], [-1e3, -np.inf]])),
    Row("sum", "beyond float64", call(paddle.sum, -1), big(N, W)),
    Row(
        "sum",
        "dtype",
        lambda x: [x.sum(0, "float64"), x.sum(1, "int32")],
        f32(N, W),
        tolerance=1e-6,
    ),
    Row(
        "sum any all", "empty", lambda x: [x.sum(0), (x > 0).any(0), (x > 0).all(0)], f32((0, 2), 3)
    ),
    Row("sum", "axis at run time", paddle.sum, f32(3, 3), given([1], "int64"), refused="run time"),
    *(
        Row(op, "floats", every_way(getattr(paddle, op)), f32(N, W), legacy=True)
        for op in ("mean", "max", "prod")
    ),
    Row("mean", "integers", call(paddle.mean, -1), i64(N, W)),
    *(
        Row(op, "bools", every_way(getattr(paddle, op)), flags(N, 2, 2), flags())
        for op in ("all", "any")
    ),
    Row("p_norm", "orders", on_each(norms), f32(N, 3, W), f64(W), given([[0, 1, -2]])),
    Row(
        "p_norm",
        "whole tensor",
        lambda x: [paddle.linalg.vector_norm(x, 3.0, keepdim=keep) for keep in (False, True)],
        f32(N, W),
    ),
    Row("p_norm", "normalize", F.normalize, f32(N, C, W)),
    Row(
        "frobenius_norm",
        "axes",
        on_each(lambda x: [paddle.linalg.norm(x, "fro", [0, -1], keep) for keep in (False, True)]),
        f32(N, 3, W),
        f64(N, W),
    ),
    Row(
        "dist",
        "orders",
        lambda x, y: [paddle.dist(x, y, p) for p in (0, 1, 2, 2.5, np.inf, -np.inf)],
        f32(N, W),
        f32(W),
    ),
    Row("norm", "l2", lambda x: paddle._C_ops.norm(x, 1, 0.1, True)[0], f32(N, C, W)),
    Row("mean_all", "floats", paddle._C_ops.mean_all, f32(N, W)),
    Row(
        "cumsum",
        "axes",
        on_each(lambda x: [x.cumsum(0), x.cumsum(-1), x.cumsum()]),
        f32(N, 3, W),
        f64(W),
        f32(),
        lowest=11,
    ),
    Row("cumsum", "integers", on_each(call(paddle.cumsum, -1)), big(N, 9), i32(4)),
    Row(
        "cumsum",
        "exclusive and reverse",
        lambda x: [
            paddle._C_ops.cumsum(x, 1, False, a, b)
            for a, b in [(True, False), (False, True), (True, True)]
        ],
        f32(N, 5),
    ),
    Row(
        "matmul",
        "transposes",
        lambda x, y: [paddle.matmul(x, y, True), paddle.matmul(y, y, False, True)],
        f32(N, 1, C, W),
        f32(3, C, 5),
        emits="MatMul",
    ),
    Row(
        "matmul",
        "vectors",
        lambda m, v: [m @ v, paddle.matmul(v, m, True, True), v @ v],
        f32(N, 3, W),
        f32(W),
    ),
    Row("matmul", "float64", paddle.matmul, f64(N, W), f64(W, 3)),
    Row("matmul", "integers", paddle.matmul, i64(N, W, low=-9999, high=9999), i64(W, 3)),
    Row(
        "matmul_with_flatten",
        "axes",
        call(paddle._C_ops.matmul_with_flatten, 2, 1),
        f32(N, W, 2, 2),
        f32(4, 5, 2),
    ),
    Row("bmm", "floats", paddle.bmm, f32(N, 3, W), f32(N, W, 2)),
    Row("mv", "floats", paddle.mv, f32(N, W), f32(W)),
    Row(
        "dot",
        "vectors and rows",
        on_each(lambda x: paddle.dot(x, x + 1)),
        f32(W),
        f64(N, W),
        i64(W, low=BIG, high=2 * BIG),
    ),
    Row("addmm", "factors", call(paddle.addmm, 0.5, -2.0), f32(1, 3), f32(N, W), f32(W, 3)),
    Row(
        "baddbmm",
        "factors",
        call(paddle.baddbmm, 0.5, -2.0),
        f32(2, 4, 3),
        f32(2, 4, 5),
        f32(2, 5, 3),
    ),
    *(
        Row(
            "linear_v2",
            f"transposed {flag}",
            lambda x, w, b, flag=flag: paddle._C_ops.linear_v2(x, w, b, flag),
            f32(N, W, 4),
            weights={"w": f32(4, 4), "b": f32(4)},
            emits="MatMul Add",
            avoids="Transpose",
        )
        for flag in (False, True)
    ),
    Row(
        "einsum",
        "native",
        lambda x: paddle.einsum("ij,kj", x, x),
        f32(N, W),
        emits={7: "MatMul", 12: "Einsum"},
    ),
    Row(
        "prod",
        "exact",
        lambda x: [x.prod(), x.prod(1, True), x[:, :2].prod(0)],
        given([[3**20, 3**15, -1], [1, 7, 3]], "int64"),
    ),
    Row(
        "prod",
        "exact with unknown sizes",
        lambda x: [x.prod(), x.prod(1, True)],
        given([[3**20, 3**15, -1, 2, 5]], "int64", [[3**39], [-1]]),
        lowest=11,
    ),
    Row("prod", "int32 wraps", paddle.prod, given([BIG, BIG, -7], "int32")),
    Row(
        "mean",
        "as float32",
        on_each(lambda x: x.mean(0)),
        flags(3, W),
        given([[BIG, -7]], "int32"),
        given([[2**40 + 1, -7], [1, 2]], "int64"),
    ),
    Row(
        "sum",
        "halves to integers",
        call(paddle.sum, dtype="int64"),
        given([0.75, 0.75, 1.75], "float16"),
    ),
    Row("p_norm", "largest of nothing", call(paddle.linalg.norm, np.inf, 0), f32((3, 0), 2)),
    Row("prod", "no integers", on_each(lambda x: x.prod(0)), i64((3, 0), 2), i64(0, 2), lowest=11),
    Row(
        "mean",
        "of nothing",
        on_each(lambda x: [x.mean(), x.mean(0), x.mean(1)]),
        f32((3, 0), 2),
        f64(0, 2),
    ),
    Row(
        "argmax argmin",
        "0-D kept",
        lambda x: [x.argmax(0, True), x.argmin(-1, True), x.argmax(None, True)],
        f32(),
    ),
    *(
        Row(
            "einsum",
            equation,
            lambda *operands, equation=equation: paddle.einsum(equation, *operands),
            *operands,
        )
        for equation, *operands in [
            ("bhqd,bhkd->bhqk", f32(N, 2, W, 4), f32(N, 2, 3, 4)),
            ("...ij,jk", f32(N, 3, W), f32(W, 2)),
            ("i,j->ji", f64(W), f64(C)),
            ("ii->i", f32(4, 4)),
            ("iji,jk->ki", f32(C, W, C), f32(W, 2)),
            ("abcd,dcef->fabe", f32(N, 2, W, 3), f32(3, W, C, 2)),
            ("bij,bjk->bik", f32(1, 2, (1, 4)), f32(3, 4, (5, 0))),
            ("...i,...i->...", f32(N, 1, W), f32(3, W)),
            ("ijk->kj", f32(N, 3, W)),
            ("ij,ij->", f32(1, W), f32(3, W)),
            ("Ab,bc,cD->AD", f32(N, 3), f32(3, W), f32(W, 2)),
        ]
    ),
]
