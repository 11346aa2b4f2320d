import pytest
from paddle.vision import ops

from detection_data import boxes
from onnxbase import normal, uniform


@pytest.mark.parametrize(
    ("variance", "normalized", "dtype"),
    [
        ("tensor", True, "float64"),
        ("tensor", False, "float32"),
        ([0.1, 0.2, 0.3, 0.4], False, "float32"),
    ],
)
def test_encoding_and_decoding_along_both_axes(op_case, rng, variance, normalized, dtype):
    def feed(priors, targets):
        return [
            boxes(rng, priors, dtype=dtype),
            uniform(rng, 0.1, 1, priors, 4, dtype=dtype),
            boxes(rng, targets, dtype=dtype)[:, [2, 1, 0, 3]],  # Inverted.
            normal(rng, targets, priors, 4, dtype=dtype),
        ]

    def graph(priors, variances, targets, codes):
        given = variances if variance == "tensor" else variance
        return variances + 1, [
            ops.box_coder(priors, given, x, f"{kind}_center_size", normalized, axis)
            for x, kind, axis in [
                (targets, "encode", 0),
                (codes, "decode", 0),
                (codes.transpose([1, 0, 2]), "decode", 1),
            ]
        ]

    feeds = feed(5, 3), feed(1, 4)
    case = op_case(graph, feeds[0], dynamic={0: [0], 1: [0], 2: [0], 3: [0, 1]})

    case.assert_matches_paddle(*feeds, opsets=[7, 13, 21])
