"""Export saved models with the installed wheel, and compare with the results that Paddle recorded.

python .github/check_wheel.py tests/data
"""

import os
import sys
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

import p2o_ext

CASES = ("paddle_2.6", "paddle_3.3", "deform_conv2d.in_while.legacy", "multiclass_nms.batch.legacy")


def check(case: Path, opset: int, file: Path) -> None:
    p2o_ext.export(case, opset, save_file=file)
    session = onnxruntime.InferenceSession(file.read_bytes())
    with np.load(case / "inputs.npz") as inputs, np.load(case / "expected.npz") as expected:
        for got, wanted in zip(session.run(None, dict(inputs)), expected.values(), strict=True):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)


def main(data: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in CASES:
            for opset in (11, 19):
                check(Path(data, name), opset, Path(folder, "model.onnx"))
                print(f"{name} matches Paddle at opset {opset}")


if __name__ == "__main__":
    main(*sys.argv[1:])
