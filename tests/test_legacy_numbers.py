import pytest

import p2o_ext
from onnxbase import DATA, assert_matches_saved_results


@pytest.mark.parametrize("opset", [7, 13])
def test_backward_slices_and_wide_constants_mean_what_they_did_in_paddle_2(tmp_path, opset):
    """Saved and run by Paddle 2.6.2: reads and writes of x[::-1], and `full` beyond float32."""
    case = DATA / "paddle2_numbers"

    exported = p2o_ext.export(case, opset, save_file=tmp_path / "model.onnx")

    assert_matches_saved_results(exported.path, case)
