import pytest
from paddle.vision import ops

from onnxbase import normal


@pytest.mark.parametrize(
    ("attributes", "dynamic", "dtype"),
    [
        ({"aspect_ratios": [2.0, 0.5, 1.0, 3.0], "flip": True, "clip": True}, "HW", "float32"),
        ({"max_sizes": [5.0, 9.0], "aspect_ratios": [2.0], "steps": [3.0, 5.0]}, (), "float32"),
        (
            {"max_sizes": [5.0, 9.0], "aspect_ratios": [0.3], "min_max_aspect_ratios_order": True},
            "HW",
            "float64",
        ),
        ({"offset": 0.25, "variance": [1.0, 2.0, 3.0, 4.0], "steps": [3.0, 0.0]}, "HW", "float32"),
    ],
)
def test_boxes_and_variances(op_case, rng, attributes, dynamic, dtype):
    feeds = [
        [normal(rng, 1, 2, h, w, dtype=dtype), normal(rng, 1, 3, 4 * h + 1, 5 * w, dtype=dtype)]
        for h, w in [(2, 3), (4, 1)][: 2 if dynamic else 1]
    ]

    def graph(features, image):
        return ops.prior_box(features, image, [2.0, 4.0], **attributes)

    for exported in op_case(graph, feeds[0], dynamic=dynamic).at_opsets([7, 11, 21]):
        exported.assert_matches_paddle(*feeds, tolerance=1e-6)
        assert exported.converted_by("prior_box") == ("table", 7)
