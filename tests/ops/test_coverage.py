"""Every op that paddle2onnx knows has a mapper, and the support table says so truly."""

import subprocess
import sys
from pathlib import Path

from paddle2onnx.paddle2onnx_cpp2py_export import get_all_supported_operators_pir

from p2o_ext.diagnose.support import supported_ops

#: The host files some mappers under the legacy op's name.
PIR_NAMES = {
    "arg_max": "argmax",
    "arg_min": "argmin",
    "assign_out": "assign",
    "elementwise_add": "add",
    "elementwise_div": "divide",
    "elementwise_floordiv": "floor_divide",
    "elementwise_max": "maximum",
    "elementwise_min": "minimum",
    "elementwise_mod": "remainder",
    "elementwise_mul": "multiply",
    "elementwise_sub": "subtract",
    "expand_v2": "expand",
    "flatten_contiguous_range": "flatten",
    "grid_sampler": "grid_sample",
    "hard_sigmoid": "hardsigmoid",
    "hard_swish": "hardswish",
    "matmul_v2": "matmul",
    "range": "arange",
    "size": "numel",
    "sum": "add_n",
    "top_k_v2": "topk",
    "unsqueeze2": "unsqueeze",
    "where_index": "nonzero",
}
TOOL = Path(__file__).parents[2] / "tools" / "support_table.py"


def test_every_op_that_the_host_knows_is_listed():
    names = {name.removesuffix("_") for name in get_all_supported_operators_pir()}
    ops = {PIR_NAMES.get(name, name.removeprefix("reduce_")) for name in names}
    list_ops = {"builtin_combine", "builtin_slice", "builtin_split"}

    assert not ops - list_ops - {entry.op for entry in supported_ops()}


def test_the_support_table_is_found_stale_when_a_line_differs(tmp_path):
    file = tmp_path / "ops.md"

    def tool(*flags):
        command = [sys.executable, TOOL, "--file", file, *flags]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert tool().returncode == tool("--check").returncode == 0
    file.write_text(file.read_text().replace("`erf` | 9", "`erf` | 7"))
    stale = tool("--check")
    assert stale.returncode == 1
    assert "+| `erf` | 9" in stale.stderr
