"""Nodes that a runtime gets wrong, on the numbers that show it, in the runtime's own package."""

import importlib

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtimes.emitted import emitted, run
from runtimes.installed import require

RUNTIMES = ["mnn", "opencv", "openvino"]
SPECIAL = np.float32([np.nan, -np.inf, -2, -1, -0.0, 0, 1, np.inf])
EDGES = np.int32([-(2**31) + 1, -(2**31) + 700, -(2**24) - 1, -7, -1, 1, 3, 2**24 + 1, 2**31 - 1])


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Compares the fitted nodes in the runtime with the plain ones in onnxruntime."""
    monkeypatch.chdir(tmp_path)

    def compare(target, emit, *feeds, dynamic=False, tolerance=0):
        require(target)
        plain, fitted = (emitted(emit, feeds[0], name, (), dynamic) for name in (None, target))
        onnx.save(fitted, tmp_path / "m.onnx")
        names = [x.name for x in fitted.graph.input]
        adapter = importlib.import_module(f"p2o_ext.runtimes.{target}")
        in_runtime = adapter.load(tmp_path / "m.onnx", names, ["out"])
        for feed in feeds:
            expected, [got] = run(plain, feed), in_runtime(dict(zip(names, feed, strict=True)))
            assert got.shape == expected.shape
            np.testing.assert_allclose(got.astype("f8"), expected, tolerance)

    return compare


def node(op_type, **attributes):
    return lambda g, *inputs: g.op(op_type, *inputs, **attributes)


@pytest.mark.parametrize("op_type", ["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"])
@pytest.mark.parametrize("target", RUNTIMES)
def test_comparisons_of_negative_numbers_zeros_and_nan(check, target, op_type):
    check(target, node(op_type), [SPECIAL[:, None], SPECIAL])


@pytest.mark.parametrize("op_type", ["Abs", "Sign"])
@pytest.mark.parametrize("target", RUNTIMES)
def test_nan_passes(check, target, op_type):
    check(target, node(op_type), [SPECIAL])


@pytest.mark.parametrize("op_type", ["Div", "Max", "Min", "Mod", "Mul"])
@pytest.mark.parametrize("target", ["mnn", "openvino"])
def test_int32_arithmetic_is_exact(check, rng, target, op_type):
    drawn = rng.integers(-(2**31), 2**31, 200) >> rng.integers(0, 31, 200)
    numbers = np.concatenate([EDGES, np.int32(drawn[drawn != 0])])
    if op_type == "Mul":
        numbers = numbers >> 16
    check(target, node(op_type), [numbers[:, None], numbers])


@pytest.mark.parametrize("reduction", ["ReduceMax", "ReduceMin", "ReduceSum"])
@pytest.mark.parametrize("target", ["mnn", "openvino"])
def test_int32_reductions_are_exact(check, rng, target, reduction):
    x = EDGES[:, None, None] - np.sign(EDGES)[:, None, None] * rng.integers(0, 99, (9, 2, 3), "i4")
    x = x // 8 if reduction == "ReduceSum" else x
    check(target, lambda g, x: g.build.reduce(reduction, x, [1, 2], False), [x], dynamic=True)


@pytest.mark.parametrize("shapes", [[(2, 4), (4,)], [(4,), (2, 4)], [(), (4,)], [(2, 1), (4,)]])
def test_mnn_broadcasts_what_it_chooses(check, rng, shapes):
    choices = [rng.standard_normal(shape, "f4") for shape in shapes]
    check("mnn", node("Where"), [rng.random((2, 4)) < 0.5, *map(np.asarray, choices)])


def remainder_feed(rng, count):
    y = np.float32(rng.uniform(-2, 2, count) * 10.0 ** rng.integers(-9, 9, count))
    quotient = rng.uniform(-1, 1, count) * 2.0 ** rng.integers(0, 40, count)
    near_multiple = np.where(rng.random(count) < 0.5, quotient.round(), quotient)
    return [np.float32(near_multiple * y), y]


@pytest.mark.parametrize("target", ["mnn", "openvino"])
def test_a_remainder_of_floats_is_exact(check, rng, target):
    x, y = remainder_feed(rng, 5000)
    x[:3], y[:3] = [1, 1.5, 6], [0.1, np.inf, 3]
    check(target, node("Mod", fmod=1), [x, y])


@given(seed=st.integers(0, 99))
def test_long_division_agrees_with_fmod(seed):
    feed = remainder_feed(np.random.default_rng(seed), 2000)
    model = emitted(node("Mod", fmod=1), feed, "mnn")

    np.testing.assert_array_equal(run(model, feed), np.fmod(*feed))


def test_mnn_divides_by_the_size_of_the_batch_that_is_fed(check):
    def emit(g, x):
        return g.build.div(x, g.build.cast(g.build.size(x, 0), x.dtype))

    feeds = [[np.ones((batch, 2), "f4")] for batch in (3, 5)]
    check("mnn", emit, *feeds, dynamic=True, tolerance=1e-6)


def test_an_empty_tensor_gives_no_stale_result(check):
    def largest(g, x):
        return g.build.maximum(g.build.reduce("ReduceMax", x, [0], False), 0)

    def mean_of_all(g, x):
        count = g.build.cast(g.build.squeeze(g.build.size(x, 0), [0]), x.dtype)
        return g.build.div(g.build.reduce("ReduceMean", x, [0, 1], False), count)

    check("mnn", largest, [np.ones((3, 2), "f4")], [np.ones((0, 2), "f4")], dynamic=True)
    check("mnn", mean_of_all, [np.ones((4, 2), "f4")], [np.ones((0, 2), "f4")], dynamic=True)
    check("openvino", node("Unique"), [np.int64([3, 1, 3])], [np.int64([])], dynamic=True)


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("reduction", ["ReduceMax", "ReduceProd", "ReduceSum"])
def test_an_old_onnxruntime_reduces_no_empty_axis(reduction, keep):
    """Releases from 1.17 give the neutral element themselves, so only the nodes can be seen."""

    def emit(g, x):
        return g.build.reduce(reduction, x, [0], keep)

    full = [np.float32([[1, 2], [3, 4]])]
    old, new = (emitted(emit, full, name, (), True) for name in ("onnxruntime-1.16.3", None))

    assert "Pad" in {n.op_type for n in old.graph.node}
    for feed in (full, [full[0][:0]]):
        np.testing.assert_array_equal(run(old, feed), run(new, feed), strict=True)


@pytest.mark.parametrize(
    ("side", "attributes"),
    [(3, {"pads": [1, 0, 1, 2]}), (5, {"auto_pad": "SAME_UPPER"}), (4, {"auto_pad": "SAME_LOWER"})],
)
def test_mnns_convolutions_keep_their_digits(check, rng, side, attributes):
    kernel = rng.standard_normal((32, 32, side, side), "f4") / side / 32

    def emit(g, x):
        return g.build.add(g.op("Conv", x, g.constant(kernel), **attributes), 2.0)

    check("mnn", emit, [rng.standard_normal((1, 32, 64, 64), "f4")], tolerance=3e-6)
