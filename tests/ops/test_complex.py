"""Complex weights and inputs. rows_complex.py has the ops."""

import numpy as np
import paddle
import pytest

import p2o_ext
from onnxbase import assert_same, normal, open_session
from ops.rows_complex import on_complex


class Filter(paddle.nn.Layer):
    def __init__(self, gains):
        super().__init__()
        self.register_buffer("gains", paddle.to_tensor(gains))

    def forward(self, x):
        return paddle.fft.irfft(paddle.fft.rfft(x) * self.gains)


def test_a_complex_weight_is_stored_as_its_parts(tmp_path, rng):
    layer, x = Filter(normal(rng, 5) + 1j * normal(rng, 5)), normal(rng, 3, 8)
    paddle.jit.save(layer, str(tmp_path / "model"), [paddle.static.InputSpec([None, 8], name="x")])

    session = open_session(p2o_ext.export(tmp_path, 11).path)

    assert_same(session.run(None, {"x": x}), [layer(paddle.to_tensor(x)).numpy()])


def test_a_complex_input_is_refused_with_a_remedy(op_case):
    case = op_case(paddle.abs, [np.complex64([1 + 2j])])

    with pytest.raises(p2o_ext.ExportError, match=r"paddle\.as_complex"):
        case.export()


FUNCTIONS = {
    "abs": (lambda z, w: z.abs(), lambda z, w: np.abs(z)),
    "divide": (lambda z, w: z / w, np.divide),
    "log": (lambda z, w: z.log(), lambda z, w: np.log(z)),
    "pow": (lambda z, w: z**0.25, lambda z, w: z**0.25),
    "reciprocal": (lambda z, w: z.reciprocal(), lambda z, w: 1 / z),
    "sqrt": (lambda z, w: z.sqrt(), lambda z, w: np.sqrt(z)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_numbers_whose_squares_are_beyond_float32(op_case, rng, name):
    """Against NumPy in complex128, by the error relative to each result's size."""
    graph, formula = FUNCTIONS[name]
    sizes = 10 ** rng.uniform(-36, 36, 200)
    z, w = (sizes * np.exp(1j * rng.uniform(-np.pi, np.pi, 200)) for _ in range(2))
    z[:5] = 3e19 + 4e19j, 3e-24 + 4e-24j, -4e30, 1e30 + 1e-30j, -1e30 - 1j
    w[:5] = z[:5].conj()
    feed = [np.stack([x.real, x.imag], -1).astype("float32") for x in (z, w)]
    expected = formula(*(x.view("complex64")[:, 0].astype("complex128") for x in feed))

    for exported in op_case(on_complex(lambda z, w: [graph(z, w), w]), feed).at_opsets([7, 19]):
        got, _ = exported.run(feed)
        np.testing.assert_allclose(
            got.view("complex64")[:, 0] if got.ndim > 1 else got, expected, 2e-5
        )


def test_zeros_and_the_two_sides_of_the_cut(op_case):
    feed = [
        np.float32([[0, 0], [-4, 0], [-4, -0.0], [4, 0], [0, -2], [3e19, 4e19], [3e-24, 4e-24]])
    ]
    case = op_case(on_complex(lambda z: [z.sqrt(), z.abs(), z.log()]), feed)

    case.assert_matches_paddle(feed, opsets=[11])
