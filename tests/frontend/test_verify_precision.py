"""verify on files whose precision the export has lowered."""

import numpy as np
import onnx
import paddle.nn.functional as F
import pytest

import p2o_ext
from onnxbase import normal
from p2o_ext.onnx_passes.accuracy.record import Record
from p2o_ext.verification import describe
from read.legacy_files import File, weight_bytes
from verifying import rule, warm_workers  # noqa: F401


@pytest.fixture
def verified(op_case, rng):
    """A file whose map of scores is too low by `share`, and which records this tolerance."""
    case = op_case(F.sigmoid, [normal(rng, 4, 50)])

    def run(share, count, kind="int8", metric="default", tolerance=0.01, **settings):
        with rule("sigmoid", lambda g, x: g.op("Sigmoid", x) * (1 - share)):
            exported = case.export()
        record = Record(kind, metric, tolerance, tolerance, 30, 0.03)
        for key, value in record.as_metadata().items():
            exported.model.metadata_props.add(key=key, value=value)
        onnx.save(exported.model, exported.path)
        samples = [{"x0": normal(rng, 4, 50)} for _ in range(count)]
        return p2o_ext.verify(case.folder, exported.path, samples or None, **settings)

    return run


@pytest.mark.parametrize(
    ("share", "count", "settings", "verdict"),
    [
        (0.015, 8, {}, "matches"),
        (0.03, 8, {}, "differs"),
        (0.08, 8, {"tolerance": 0.05}, "matches"),
        (0.03, 2, {}, "cannot tell"),
        (0.3, 2, {}, "differs"),
        (0.3, 0, {}, "cannot tell"),
        (0.015, 1, {"rtol": 1e-3}, "differs"),
        (0.05, 8, {"metric": "custom", "tolerance": 9}, "matches"),
        (0.07, 8, {"metric": "custom", "tolerance": 9}, "differs"),
    ],
)
def test_a_file_is_held_to_what_it_records(verified, share, count, settings, verdict):
    assert verified(share, count, **settings).verdict == verdict


def test_only_float16_is_searched(verified):
    assert verified(0.3, 8).first_divergence is None
    result = verified(0.3, 8, kind="float16")
    assert result.first_divergence.op == "sigmoid"
    assert "mean error up to 0.02, as the file records" in describe(result)
    assert result.worst_sample.startswith("sample ")


def test_half_precision_does_not_pass_on_a_blank(op_case, rng):
    weights = {"w": normal(rng, 64, 64) / 8}
    case = op_case(
        lambda x, w: F.sigmoid((x @ w).tanh() - 6), [normal(rng, 8, 64)], weights=weights
    )
    assert p2o_ext.verify(case.folder, case.export(fp16=True).path).verdict == "cannot tell"


def test_half_precision_is_not_refused_for_what_its_rounding_tips(op_case, rng):
    weights = {"w": normal(rng, 64, 64) * 40}
    case = op_case(lambda x, w: F.softmax(x @ w), [normal(rng, 400, 64)], weights=weights)
    feed = {"x0": normal(rng, 400, 64)}

    file = case.export(fp16=True, verify=feed).path

    assert p2o_ext.verify(case.folder, file, feed, rtol=0.02).verdict == "differs"
    with rule("softmax", lambda g, x, **_: g.op("Softmax", x * np.float32(0.05), axis=-1)):
        assert p2o_ext.verify(case.folder, case.export(fp16=True).path, feed).verdict == "differs"


@pytest.mark.parametrize(
    "options", [{"int8": True}, {"int8": True, "target": "openvino"}, {"fp16": True}]
)
def test_an_export_with_samples_is_verified_by_its_own_record(op_case, rng, options):
    weights = {"a": normal(rng, 32, 16, 3, 3) / 12, "b": normal(rng, 32, 32, 3, 3) / 17}
    samples = [{"x0": normal(rng, 1, 16, 12, 12)} for _ in range(24)]
    case = op_case(
        lambda x, a, b: F.conv2d(F.relu(F.conv2d(x, a)), b), [samples[0]["x0"]], weights=weights
    )

    exported = case.export(samples=samples, verify=True, **options)

    result = p2o_ext.verify(case.folder, exported.path, samples, runtime="onnxruntime")
    assert (result.ok, result.metric_bound) == (True, 2 * exported.result.precision.tolerance)


def test_weight_only_quantisation_is_judged_as_floats(tmp_path, rng):
    stored, integers = File(), rng.integers(-127, 128, (8, 4), "int8")
    stored.top.declare("w", [8, 4], persistable=True)
    for name, shape in {"x": [-1, 8], "h": [-1, 4], "y": [-1, 4]}.items():
        stored.top.declare(name, shape)
    scales = {"w_quant_scale": [0.001, 0.002, 0.003, 0.004], "quantize_weight_bits": 8}
    stored.top.op("mul", {"X": "x", "Y": "w"}, {"Out": "h"}, **scales)
    stored.top.op("tanh", {"X": "h"}, {"Out": "y"})
    stored.save(tmp_path, "x", "y")
    (tmp_path / "model.pdiparams").write_bytes(weight_bytes(integers))

    assert p2o_ext.verify(tmp_path, p2o_ext.export(tmp_path)).ok
    with rule("tanh", lambda g, x: g.op("Tanh", x) * 1.02):
        assert p2o_ext.verify(tmp_path, p2o_ext.export(tmp_path)).verdict == "differs"
