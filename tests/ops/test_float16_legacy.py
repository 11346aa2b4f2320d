"""The ops of Paddle 1 and 2 that Paddle 3 lacks or has redefined, in float16.

The oracle is the export of the same file in float32.
"""

import numpy as np
import onnx
import pytest

import p2o_ext
from onnxbase import assert_same, open_session
from ops.half import run_in_half
from ops.row import f32, given
from read.legacy_files import File

IMAGE, LARGE = f32(1, 4, 4, 6), f32(1, 4, 2, 2, low=200, high=900)
VARIANCES = [0.1, 0.1, 0.2, 0.2]

#: A mapper -> the legacy op that needs it, its inputs, its outputs and its attributes.
FORMS = {
    "align_at_axis": ("elementwise_add", {"X": IMAGE, "Y": f32(4)}, "Out", {"axis": 1}),
    "anchor_generator": (
        "anchor_generator",
        {"Input": f32(1, 1, 2, 2500)},
        "Anchors Variances",
        {"anchor_sizes": [512.0], "aspect_ratios": [0.5, 2.0], "variances": VARIANCES},
    ),
    "box_clip": (
        "box_clip",
        {"Input": f32(5, 4, low=-300, high=3000), "ImInfo": given([[1500, 2000, 0.7]])},
        "Output",
        {},
    ),
    "data_norm": (
        "data_norm",
        {
            "X": f32(2, 2, low=-0.01, high=0.01),
            "BatchSize": given([60000, 10000]),
            "BatchSum": given([3, -5]),
            "BatchSquareSum": given([0.5, 2]),
        },
        "Y",
        {},
    ),
    "density_prior_box": (
        "density_prior_box",
        {"Input": f32(1, 1, 2, 300), "Image": f32(1, 1, 17, 2500)},
        "Boxes Variances",
        {"fixed_sizes": [9.0], "fixed_ratios": [2.0], "densities": [2], "variances": VARIANCES},
    ),
    "hardshrink_exclusive": ("hard_shrink", {"X": given([-0.6, -0.5, 0.5, 60000])}, "Out", {}),
    "lrn": ("lrn", {"X": LARGE}, "Out", {"n": 3, "data_format": "NCHW"}),
    "not_nearly_equal": (
        "not_equal",
        {"X": given([0, 6e-8, 60000, np.inf]), "Y": given([0, 0, -60000, np.inf])},
        "Out",
        {},
    ),
    "nearly_equal": (
        "equal",
        {"X": given([0, 6e-8, 60000, np.inf]), "Y": given([0, 0, -60000, np.inf])},
        "Out",
        {},
    ),
    "python_bounds": (
        "strided_slice",
        {"Input": IMAGE},
        "Out",
        {"axes": [3], "starts": [4], "ends": [-1], "strides": [-2]},
    ),
    "round_halves_away": ("round", {"X": given([-2.5, 0.4998, 0.5, 1023.5, 2047])}, "Out", {}),
    "scaled_sizes": (
        "nearest_interp",
        {"X": f32(1, 1, 2, 2501)},
        "Out",
        {"scale": 1.5, "interp_method": "nearest", "align_corners": False},
    ),
    "space_to_depth": ("space_to_depth", {"X": IMAGE}, "Out", {"blocksize": 2}),
    "tile_as": ("expand_as", {"X": f32(1, 2, 4, 3), "target_tensor": IMAGE}, "Out", {}),
}


def export(folder, op, dtype):
    kind, inputs, outputs, attributes = FORMS[op]
    file = File()
    for slot, entry in inputs.items():
        file.top.declare(slot, entry.shape, dtype)
    file.top.declare(outputs, [-1], "bool" if kind == "equal" else dtype)
    slots = [{slot: slot for slot in names} for names in (inputs, outputs.split())]
    file.top.op(kind, *slots, **attributes)
    folder.mkdir()
    file.save(folder, " ".join(inputs), outputs)
    return p2o_ext.export(folder, 19, save_file=folder / "model.onnx")


@pytest.mark.parametrize("op", FORMS)
def test_legacy_op_in_half(tmp_path, rng, op):
    half = {slot: entry.array(rng, 0).astype("float16") for slot, entry in FORMS[op][1].items()}
    single = {slot: x.astype("float32") for slot, x in half.items()}
    results = open_session(export(tmp_path / "single", op, "float32").path).run(None, single)
    expected = [x.astype("float16") if x.dtype == "float32" else x for x in results]

    result = export(tmp_path / "half", op, "float16")

    assert op in {entry.op for entry in result.ops}
    assert_same(run_in_half(onnx.load(result.path), list(half.values())), expected)
