"""The benchmark command, on a tiny model. Its timings are not judged here."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest

ROOT = Path(__file__).parents[1]
#: The table of one thread also has a plot, which would need matplotlib.
PLACE = "<!-- benchmark: speed, onnxruntime, 2 threads -->"


@pytest.fixture
def model(tmp_path, rng):
    folder, x = tmp_path / "tiny", rng.standard_normal((1, 3, 8, 8), "float32")
    with paddle.base.dygraph.guard():
        layer = paddle.nn.Conv2D(3, 4, 3)
        spec = [paddle.static.InputSpec(x.shape, name="x")]
        paddle.jit.save(layer, str(folder / "model"), input_spec=spec)
        np.savez(folder / "expected.npz", out0=layer(paddle.to_tensor(x)).numpy())
    np.savez(folder / "inputs.npz", x=x)
    return folder


def benchmark(part, model, *flags):
    command = [sys.executable, "-m", "tools.benchmark", part, model, *flags]
    command += ["--rounds=2", "--jobs=1", "--cache", model.parent / "cache"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done


def test_right_files_are_timed_and_written_between_the_markers(model):
    page = model.parent / "page.md"
    page.write_text(f"Before\n{PLACE}\nstale\n<!-- end -->\nAfter\n")
    done = benchmark("speed", model, "--threads=2", "--rivals=unfused", "--write", page.parent)
    table = done.stdout.partition("\n\n")[2].strip()
    assert re.search(r"\| tiny \| [\d.e-]+ ms \| [\d.]+x \| [\d.]+x \([\d.]+-[\d.]+\) \|", table)
    assert page.read_text() == f"Before\n{PLACE}\n{table}\n<!-- end -->\nAfter\n"


def test_wrong_results_are_not_timed(model):
    np.savez(model / "expected.npz", out0=np.load(model / "expected.npz")["out0"] + 0.1)
    done = benchmark("speed", model, "--rivals=unfused")
    assert "| tiny | wrong | wrong |" in done.stdout
    assert done.returncode == 1


def test_profile_names_the_kernels(model):
    done = benchmark("kernels", model)
    assert re.search(r"\| \w*Conv \| 1 \|", done.stdout)
    assert done.returncode == 0
