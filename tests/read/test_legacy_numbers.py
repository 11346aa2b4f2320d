import pytest

import p2o_ext
from onnxbase import DATA, assert_matches_saved_results


@pytest.mark.parametrize("opset", [7, 13])
@pytest.mark.parametrize(
    "name",
    [
        "paddle2_numbers",  # Reads and writes of x[::-1], and `full` beyond float32.
        "paddle2_ops",  # See ops/save_paddle2_ops.py.
    ],
)
def test_ops_mean_what_they_did_in_paddle_2(tmp_path, name, opset):
    """Saved and run by Paddle 2.6.2."""
    case = DATA / name

    exported = p2o_ext.export(case, opset, save_file=tmp_path / "model.onnx")

    assert_matches_saved_results(exported.path, case)


@pytest.mark.parametrize("opset", [11, 20])
@pytest.mark.parametrize("version", ["2.6", "3.0", "3.1", "3.2"])
def test_kernels_that_changed_follow_the_paddle_that_saved_them(tmp_path, version, opset):
    """See save_changed_kernels.py."""
    case = DATA / f"changed_kernels_{version}"

    exported = p2o_ext.export(case, opset, save_file=tmp_path / "model.onnx")

    assert_matches_saved_results(exported.path, case)
    assert not exported.warnings


@pytest.mark.parametrize(
    ("name", "opset"),
    [("paddle1_ops", 7), ("paddle1_ops", 13), ("paddle1_control_flow", 11)],
)
def test_ops_mean_what_they_did_in_paddle_1(tmp_path, name, opset):
    """Saved and run by Paddle 1.8.5. See save_paddle1_ops.py."""
    case = DATA / name

    exported = p2o_ext.export(case, opset, save_file=tmp_path / "model.onnx")

    assert_matches_saved_results(exported.path, case)
