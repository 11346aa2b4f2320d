"""An op that a target lacks has one rule, whether C++ or Python asks for it."""

import numpy as np
import paddle
import pytest

from runtimes.emitted import emitted, run

NUMBERS = np.float32([np.nan, -np.inf, -2, -1e-30, 0, 1e-30, 0.5, 2, np.inf])


@pytest.mark.parametrize(("opset", "without"), [(7, []), (17, []), (17, ["Sign"])])
def test_the_sign_of_nan_is_nan(op_case, opset, without):
    exported = op_case(paddle.sign, [NUMBERS]).export(opset, without=without)

    np.testing.assert_array_equal(exported.run([NUMBERS])[0], np.sign(NUMBERS))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize(
    ("op_type", "also_without"),
    [
        ("Equal", []),
        ("Equal", ["GreaterOrEqual"]),
        ("GreaterOrEqual", []),
        ("GreaterOrEqual", ["Equal"]),
        ("LessOrEqual", []),
        ("Sign", []),
        ("Where", []),
        ("Expand", []),
    ],
)
def test_a_node_is_decomposed_exactly(op_type, also_without, dtype):
    x = NUMBERS if dtype == "float32" else np.int64([-(2**40), -1, 0, 3, 2**40 + 1])
    feed = [x[:, None], np.tile(x, (len(x), 1))]

    def emit(g, x, y):
        if op_type == "Where":
            return g.op("Where", g.op("Less", x, y), x, y)
        operands = {"Sign": [x], "Expand": [x, g.op("Shape", y)]}.get(op_type, [x, y])
        return g.op(op_type, *operands)

    native, decomposed = (emitted(emit, feed, without=w) for w in ([], [op_type, *also_without]))

    assert op_type not in {node.op_type for node in decomposed.graph.node}
    np.testing.assert_array_equal(run(decomposed, feed), run(native, feed), strict=True)
