"""Every row of the op table, saved and run by Paddle 2.6 itself.

    PADDLE_2_PYTHON=/path/to/python pytest tests/read/test_paddle2_rows.py

That Python needs paddlepaddle 2.6.2 and nothing of this project. Run it in one process: each
worker of xdist would save the rows again.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import p2o_ext
from onnxbase import assert_same, open_session
from ops.rows_legacy import PADDLE_2_ROWS
from read.save_rows import all_rows, folder_name

PYTHON = os.environ.get("PADDLE_2_PYTHON")
ROWS = all_rows() if PYTHON else {}
pytestmark = pytest.mark.skipif(not PYTHON, reason="needs PADDLE_2_PYTHON")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """PADDLE_2_ROWS may name a folder that keeps the saved rows between runs."""
    root = Path(os.environ.get("PADDLE_2_ROWS") or tmp_path_factory.mktemp("rows"))
    command = [PYTHON, "-m", "read.save_rows", root]
    while True:
        before = len(list(root.glob("*")))
        run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
        if run.returncode == 0:
            return root
        assert len(list(root.glob("*"))) > before, run.stderr


def has_run(folder):
    return (folder / "inputs.npz").exists()


@pytest.mark.parametrize("row_id", ROWS)
def test_row(saved, tmp_path, row_id):
    row, folder = ROWS[row_id], saved / folder_name(row_id)
    if not has_run(folder):
        pytest.skip("Paddle 2 cannot build or run this form")
    lowest = p2o_ext.inspect(folder, 11).lowest_opset or 11
    path = p2o_ext.export(folder, max(lowest, 11), save_file=tmp_path / "model.onnx").path

    session = open_session(path)
    for feed in sorted(folder.glob("inputs*.npz")):
        expected = list(np.load(folder / feed.name.replace("inputs", "expected")).values())
        assert_same(session.run(None, dict(np.load(feed))), expected, row.tolerance)


def test_paddle_2_runs_its_own_rows_and_most_of_the_others(saved):
    ran = {row_id for row_id in ROWS if has_run(saved / folder_name(row_id))}

    assert {row.id.removesuffix("-legacy") for row in PADDLE_2_ROWS} <= ran
    assert len(ran) > 0.8 * len(ROWS)
