"""Complex weights and inputs. rows_complex.py has the ops."""

import numpy as np
import paddle
import pytest

import p2o_ext
from onnxbase import assert_same, normal, open_session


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
