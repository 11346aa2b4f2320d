"""What is measured, and the bars that it is held to."""

from __future__ import annotations

import shutil
import subprocess
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from tests import deformable_attention
from tools.benchmark_graphs import references
from tools.benchmark_graphs.measure import open_paddle
from tools.stock import ENVIRONMENT, stock_flags

import p2o_ext

#: The model that a case's others are divided by.
REFERENCE = "reference"


@dataclass(frozen=True)
class Model:
    path: Path
    #: The most that its time, memory and start-up may be, as multiples of the reference's.
    bars: dict[str, float] = field(default_factory=dict)
    #: False for a model that computes something else, and only shows what is possible.
    checked: bool = True
    #: False for a Paddle model that Paddle's default, oneDNN, fails on.
    onednn: bool = True


Models = Iterator[tuple[str, Model]]


@dataclass(frozen=True)
class Case:
    kind: str
    title: str
    reference: str
    #: Writes inputs.npz, expected.npz and the models to a folder.
    build: Callable[[Path], Models]

    @property
    def is_whole_model(self) -> bool:
        return self.kind == "model"


def _random() -> np.random.Generator:
    return np.random.default_rng(0)


def _save(
    folder: Path, graph: Callable[..., Any], feed: dict[str, Any], unknown: tuple[int, ...] = ()
) -> Path:
    paddle.enable_static()
    with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
        inputs = [
            paddle.static.data(
                name, [-1 if i in unknown else n for i, n in enumerate(x.shape)], x.dtype
            )
            for name, x in feed.items()
        ]
        out, executor = graph(*inputs), paddle.static.Executor(paddle.CPUPlace())
        executor.run(paddle.static.default_startup_program())
        with warnings.catch_warnings(action="ignore"):  # That a model has no weights.
            paddle.static.save_inference_model(str(folder / "model"), inputs, [out], executor)
    return folder


def _record(folder: Path, saved: Path, feed: dict[str, Any]) -> Model:
    """Stores the feed and the result of Paddle's plain kernels, and returns the Paddle model."""
    path = saved / "model.json"
    np.savez(folder / "inputs.npz", **feed)
    np.savez(folder / "expected.npz", *open_paddle(str(path), 1, onednn=False)(feed))
    return Model(path)


def _export(saved: Path, opset: int, **options: Any) -> Path:
    return p2o_ext.export(saved, opset, save_file=saved / f"{opset}.onnx", **options).path


def _deformable_conv(folder: Path, channels: int, size: int, groups: int) -> Models:
    rng = _random()
    feed = {
        "x": rng.standard_normal((1, channels, size, size), "float32"),
        "offset": 2 * rng.standard_normal((1, 18 * groups, size, size), "float32"),
        "mask": rng.random((1, 9 * groups, size, size), "float32"),
    }
    weight = rng.standard_normal((channels, channels, 3, 3), "float32") / (3 * channels**0.5)

    def graph(x: Any, offset: Any, mask: Any) -> Any:
        values = paddle.nn.initializer.Assign(weight)
        kernel = paddle.create_parameter(weight.shape, "float32", default_initializer=values)
        return paddle.vision.ops.deform_conv2d(
            x, offset, kernel, padding=1, deformable_groups=groups, mask=mask
        )

    known = _save(folder / "known", graph, feed)
    unknown = _save(folder / "unknown", graph, feed, (0, 2, 3))
    yield REFERENCE, Model(_export(known, 19))
    for saved, suffix, grouped_bar in (known, "", 2.0), (unknown, ", sizes unknown", 3.3):
        for opset in 7, 11, 16:
            bar = 1.25 if groups == 1 else 1.7 if opset == 16 else grouped_bar
            bars = {"ms": bar, "mib": 1.25}
            if groups == 1 and saved is known:
                bars |= {"ms": 1.1, "threads_ms": 1.25}
            yield f"opset {opset}{suffix}", Model(_export(saved, opset), bars)
    usual = references.four_gather_elements(feed, weight)
    yield "four GatherElements", Model(usual.save(folder / "usual.onnx"))
    yield "Paddle", _record(folder, known, feed)
    floor = references.plain_conv(feed, weight)
    yield "plain Conv", Model(floor.save(folder / "conv.onnx"), checked=False)


def _grid_sample(folder: Path, channels: int, size: int, bar: float) -> Models:
    rng = _random()
    pixels = np.moveaxis(np.indices((size, size))[::-1], 0, 2) + rng.normal(
        0, 2, (1, size, size, 2)
    )
    feed = {
        "x": rng.standard_normal((1, channels, size, size), "float32"),
        "grid": ((2 * pixels + 1) / size - 1).astype("float32"),
    }
    graph = partial(paddle.nn.functional.grid_sample, align_corners=False)
    saved = _save(folder / "known", graph, feed)
    yield REFERENCE, Model(references.grid_sample(feed).save(folder / "native.onnx"))
    for opset in 7, 11:
        yield f"opset {opset}", Model(_export(saved, opset), {"ms": bar, "mib": 2})
    yield "Paddle", _record(folder, saved, feed)


def _attention(folder: Path, queries: int, levels: list[tuple[int, int]]) -> Models:
    operands = deformable_attention.random_operands(
        _random(), levels, queries=queries, heads=8, width=32, points=4, margin=0
    )
    feed = dict(zip(("value", "locations", "weights"), operands, strict=True))

    def graph(value: Any, locations: Any, weights: Any) -> Any:
        return deformable_attention.marked(value, levels, locations, weights)

    formula, custom = _save(folder / "formula", graph, feed), _save(folder / "custom", graph, feed)
    deformable_attention.call_custom_op(custom)
    per_level = references.grid_sample_per_level(feed, levels)
    yield REFERENCE, Model(per_level.save(folder / "per_level.onnx"))
    for opset in 7, 11, 16:
        yield f"opset {opset}", Model(_export(custom, opset), {"ms": 0.85, "mib": 0.7})
    summed = references.grid_sample_per_level(feed, levels, sum_each_level=True)
    yield "GridSample, summed level by level", Model(summed.save(folder / "summed.onnx"))
    yield "Paddle", _record(folder, formula, feed)


def _roi_align(folder: Path, ratio: int, opsets: tuple[int, ...], bars: dict[str, float]) -> Models:
    rng = _random()
    corners = np.sort(rng.uniform(0, 800, (300, 2, 2)), 1).reshape(300, 4)
    feed = {
        "x": rng.standard_normal((1, 256, 50, 50), "float32"),
        "boxes": corners.astype("float32"),
        "boxes_num": np.array([300], "int32"),
    }
    graph = partial(
        paddle.vision.ops.roi_align, output_size=7, spatial_scale=1 / 16, sampling_ratio=ratio
    )
    saved = _save(folder / "known", graph, feed)
    yield REFERENCE, Model(_export(saved, 16))
    for opset in opsets:
        yield f"opset {opset}", Model(_export(saved, opset), bars)
    yield "Paddle", _record(folder, saved, feed)


def _copy_model(folder: Path, source: Path) -> tuple[Path, dict[str, Any]]:
    saved = folder / "saved"
    saved.mkdir()
    for name in "model.json", "model.pdiparams":
        shutil.copyfile(source / name, saved / name)
    return saved, dict(np.load(source / "inputs.npz"))


def _against_opset_19(folder: Path, source: Path, image_size: int | None = None) -> Models:
    saved, feed = _copy_model(folder, source)
    if image_size:
        image = _random().standard_normal((1, 3, image_size, image_size), "float32")
        feed = dict.fromkeys(feed, image)
    yield REFERENCE, Model(_export(saved, 19))
    yield "opset 11", Model(_export(saved, 11), {"ms": 1.15, "mib": 1.25, "startup_ms": 3})
    # With oneDNN, Paddle 3.3 fails on DB++ and crashes on PP-YOLO.
    yield "Paddle", replace(_record(folder, saved, feed), onednn=False)


def _against_paddle2onnx(folder: Path, source: Path, command: str) -> Models:
    saved, feed = _copy_model(folder, source)
    stock = folder / "stock.onnx"
    flags = stock_flags(saved, stock, 19)
    subprocess.run([command, *flags], env=ENVIRONMENT, check=True, capture_output=True)
    yield REFERENCE, Model(stock)
    yield "the same file again", Model(stock)
    yield "opset 19", Model(_export(saved, 19))
    yield "Paddle", _record(folder, saved, feed)


def _find(zoo: Path, name: str) -> Path:
    """The folder `name`, or else one like `name_r50`."""
    return next(zoo.glob(f"{name}_*/model.json"), zoo / name / "model.json").parent


def all_cases(zoo: Path | None, stock: str) -> Iterator[Case]:
    for channels, size, groups in (512, 19, 1), (256, 40, 1), (128, 80, 1), (64, 128, 8):
        title = f"{channels} at {size}x{size}" + f", {groups} groups" * (groups > 1)
        build = partial(_deformable_conv, channels=channels, size=size, groups=groups)
        yield Case("deform_conv2d", title, "DeformConv", build)
    for channels, size, bar in (256, 64, 2.3), (3, 512, 3.0):
        build = partial(_grid_sample, channels=channels, size=size, bar=bar)
        yield Case("grid_sample", f"{channels} at {size}x{size}", "GridSample", build)
    encoder, decoder = [(50, 76), (25, 38), (13, 19), (7, 10)], [(80, 80), (40, 40), (20, 20)]
    for queries, levels in (5067, encoder), (300, decoder):
        title = f"{queries} queries, {len(levels)} levels"
        build = partial(_attention, queries=queries, levels=levels)
        yield Case("ms_deformable_attn", title, "GridSample per level", build)
    build = partial(_roi_align, ratio=2, opsets=(7, 11), bars={"ms": 0.5, "mib": 2.5})
    yield Case("roi_align", "2x2 samples", "RoiAlign", build)
    build = partial(_roi_align, ratio=-1, opsets=(11,), bars={})
    yield Case("roi_align", "adaptive", "RoiAlign", build)
    if zoo:
        build = partial(_against_opset_19, source=_find(zoo, "dbpp"), image_size=640)
        yield Case("model", "DB++", "opset 19", build)
        build = partial(_against_opset_19, source=_find(zoo, "ppyolo"))
        yield Case("model", "PP-YOLO", "opset 19", build)
        build = partial(_against_paddle2onnx, source=_find(zoo, "centernet"), command=stock)
        yield Case("model", "CenterNet", "stock paddle2onnx", build)
