import paddle
import paddle.nn.functional as F

from ops.row import H, N, Row, W, call, f32, f64, given

IMAGE, FIXED, NHWC = f32(N, 2, H, W), f32(1, 2, 7, 11), f32(N, H, W, 2)
VOLUME, LINE = f32(N, 2, (4, 5), H, W), f32(N, 2, W)
ALIGNMENTS = {"centres": {}, "origin": {"align_mode": 1}, "corners": {"align_corners": True}}


def resized(mode, **attributes):
    """By each kind of scale and size that is known at export time."""

    def graph(x):
        count = x.ndim - 2
        scales = [2, 0.5, 1.5, 1.7, 1.05, [3, 0.3, 1][:count]]
        sizes = [[5, 13, 3][:count], [1, 4, 1][:count]]
        ways = [{"scale_factor": scale} for scale in scales] + [{"size": size} for size in sizes]
        return [F.interpolate(x, mode=mode, **way, **attributes) for way in ways]

    return graph


def by_tensors(mode, **attributes):
    def graph(x, size, scale):
        ways = {"size": size}, {"size": [size[0], 5]}, {"scale_factor": scale}
        return [F.interpolate(x, mode=mode, **way, **attributes) for way in ways]

    return graph


SIZE_AND_SCALE = given([9, 1], "int32", [4, 15]), given([1.7, 2], second=[0.6, 1.25])
NATIVE_2X = {7: "Upsample", 10: "Resize"}

RESIZES = [
    Row("nearest_interp", "fixed", resized("nearest"), FIXED),
    Row("nearest_interp", "dynamic", resized("nearest"), IMAGE),
    Row("nearest_interp", "NHWC", resized("nearest", data_format="NHWC"), NHWC),
    Row("nearest_interp", "volume", resized("nearest"), f32(1, 1, 4, 5, W)),
    Row("nearest_interp", "tensors", by_tensors("nearest"), IMAGE, *SIZE_AND_SCALE),
    Row(
        "nearest_interp",
        "2x",
        call(F.interpolate, scale_factor=2),
        IMAGE,
        emits=NATIVE_2X,
        avoids="Gather",
    ),
    Row("nearest_interp", "41x", call(F.interpolate, scale_factor=41), f32(1, 1, 3, 4)),
    Row("nearest_interp", "1.7x", call(F.interpolate, scale_factor=1.7), FIXED, legacy=True),
    Row(
        "nearest_interp",
        "corners",
        lambda x: paddle._C_ops.nearest_interp(
            x, None, None, None, "NCHW", -1, 13, 5, [], "nearest", True, 1
        ),
        IMAGE,
    ),
    *(
        Row(f"{mode}_interp", name, resized(mode, **attributes), x)
        for mode, x in [
            ("linear", LINE),
            ("bilinear", IMAGE),
            ("trilinear", f32(1, 1, 4, 5, W)),
            ("bicubic", FIXED),
        ]
        for name, attributes in ALIGNMENTS.items()
    ),
    Row(
        "bilinear_interp",
        "2x",
        call(F.interpolate, scale_factor=2, mode="bilinear"),
        IMAGE,
        emits={11: "Resize"},
        avoids={11: "Gather"},
    ),
    Row("bilinear_interp", "NHWC", resized("bilinear", data_format="NHWC"), f32(N, 7, 9, 2)),
    Row("bilinear_interp", "tensors", by_tensors("bilinear"), IMAGE, *SIZE_AND_SCALE),
    Row(
        "bilinear_interp",
        "tensors",
        by_tensors("bilinear", align_corners=True),
        IMAGE,
        *SIZE_AND_SCALE,
        legacy=True,
    ),
    Row("bilinear_interp", "float64", resized("bilinear"), f64(1, 2, 7, 9), tolerance=1e-5),
    Row("bicubic_interp", "tensors", by_tensors("bicubic"), IMAGE, *SIZE_AND_SCALE),
]


def windows(pool, **attributes):
    """Kernel, stride and padding that fit, overhang, and leave the last window in the padding."""
    forms = (2, 2, 0), (3, 2, 1), ((3, 2), (1, 3), (1, 0)), (2, 3, 1), (3, 2, [0, 2, 1, 0])
    forms += (3, 2, "SAME"), (2, 3, "SAME")
    return lambda x: [pool(x, *form, **attributes) for form in forms]


def adaptive(pool, *sizes, **attributes):
    return lambda x: [pool(x, size, **attributes) for size in sizes]


POOLS = [
    *(
        Row("pool2d", f"{name} {shape} ceil {ceil}", windows(pool, ceil_mode=ceil, **attributes), x)
        for name, pool, attributes in [
            ("max", F.max_pool2d, {}),
            ("mean", F.avg_pool2d, {}),
            ("inclusive", F.avg_pool2d, {"exclusive": False}),
        ]
        for shape, x in [("fixed", FIXED), ("dynamic", IMAGE)]
        for ceil in (False, True)
    ),
    Row(
        "pool2d",
        "ceil",
        call(F.max_pool2d, 3, 2, 1, ceil_mode=True),
        IMAGE,
        emits="MaxPool",
        avoids="Gather",
    ),
    Row(
        "pool2d",
        "ceil",
        call(F.avg_pool2d, 2, 2, ceil_mode=True),
        IMAGE,
        legacy=True,
        emits="AveragePool",
        avoids="Gather",
    ),
    Row("pool2d", "NHWC", windows(F.avg_pool2d, data_format="NHWC"), f32(N, 7, 8, 2)),
    Row(
        "pool2d",
        "float64",
        lambda x: [F.avg_pool2d(x, 3, 2, 1), F.max_pool2d(x, 3, 2, 1)],
        f64(N, 2, H, W),
    ),
    Row("pool2d", "1-D", lambda x: [F.avg_pool1d(x, 3, 2, 1), F.adaptive_avg_pool1d(x, 4)], LINE),
    Row("pool2d", "global", call(F.adaptive_avg_pool2d, 1), IMAGE, emits="GlobalAveragePool"),
    Row(
        "pool2d",
        "adaptive even",
        call(F.adaptive_avg_pool2d, (3, 2)),
        f32(N, 2, 6, 8),
        emits="AveragePool",
    ),
    Row("pool2d", "adaptive", adaptive(F.adaptive_avg_pool2d, (3, 4), (1, 13)), IMAGE),
    Row(
        "pool2d",
        "adaptive NHWC",
        adaptive(F.adaptive_avg_pool2d, 1, (3, 4), data_format="NHWC"),
        NHWC,
    ),
    Row(
        "pool2d",
        "adaptive to another's size",
        lambda x, like: F.adaptive_avg_pool2d(x, [paddle.shape(like)[0], paddle.shape(like)[1]]),
        IMAGE,
        f32((2, 5), 3),
    ),
    Row(
        "pool3d",
        "windows",
        lambda x: [
            F.max_pool3d(x, 2, 2, ceil_mode=True),
            F.avg_pool3d(x, 3, 2, 1, exclusive=False),
        ],
        VOLUME,
    ),
    Row("pool3d", "adaptive", adaptive(F.adaptive_avg_pool3d, 1, (2, 3, 4)), VOLUME),
    Row("pool3d", "NDHWC", call(F.avg_pool3d, 2, data_format="NDHWC"), f32(N, 4, H, W, 2)),
    Row("max_pool2d_with_index", "adaptive", adaptive(F.adaptive_max_pool2d, 1, (3, 4)), IMAGE),
    Row(
        "max_pool2d_with_index",
        "adaptive mask",
        adaptive(F.adaptive_max_pool2d, 1, (3, 4), return_mask=True),
        IMAGE,
    ),
    Row(
        "max_pool2d_with_index",
        "mask of ties",
        lambda x: F.max_pool2d(x.floor(), 3, 2, 1, return_mask=True, ceil_mode=True),
        IMAGE,
    ),
    Row(
        "pool2d",
        "overhanging the input",
        lambda x: [F.max_pool2d(x, 2), F.avg_pool2d(x, 2), F.avg_pool2d(x, 3, exclusive=False)],
        f32(N, 2, 1, 6),
    ),
    Row("max_pool3d_with_index", "mask", call(F.max_pool3d, 2, 2, return_mask=True), VOLUME),
    Row("max_pool3d_with_index", "adaptive", adaptive(F.adaptive_max_pool3d, (2, 3, 4)), VOLUME),
]

ROWS = [*RESIZES, *POOLS]
