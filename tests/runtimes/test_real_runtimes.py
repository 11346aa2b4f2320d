"""Opt-in: run DB++ in the runtimes that the profiles describe. docs/targets.md says how."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import p2o_ext

MODEL = os.environ.get("P2O_EXT_TEST_DBPP")
PYTHONS = dict(entry.split("=") for entry in os.environ.get("P2O_EXT_TEST_RUNTIMES", "").split())


@pytest.mark.skipif(
    not (MODEL and PYTHONS), reason="set P2O_EXT_TEST_DBPP and P2O_EXT_TEST_RUNTIMES"
)
@pytest.mark.parametrize("opset", [11, 19])
@pytest.mark.parametrize("target", PYTHONS or ["none"])
def test_dbpp_matches_paddle(tmp_path, target, opset):
    [(name, image)] = np.load(Path(MODEL, "inputs.npz")).items()
    [expected] = np.load(Path(MODEL, "expected.npz")).values()
    shapes = {name: image.shape} if target.startswith("opencv") else None
    files = [tmp_path / file for file in ("model.onnx", "input.npy", "output.npy")]
    p2o_ext.export(MODEL, opset, save_file=files[0], target=target, input_shapes=shapes)
    np.save(files[1], image)

    script = Path(__file__).with_name("run_in.py")
    subprocess.run([PYTHONS[target], script, target, *files], check=True, cwd=tmp_path)

    got = np.load(files[2])
    assert got.shape == expected.shape
    print(f"{target} at opset {opset}: largest error {np.abs(got - expected).max():.1e}")
    np.testing.assert_allclose(got, expected, rtol=0, atol=2e-3 * np.abs(expected).max())
