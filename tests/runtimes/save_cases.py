"""Save the rows of tests/ops/ as cases for tools/check_profile: a model, inputs, Paddle's results.

PYTHONPATH=tests python tests/runtimes/save_cases.py FOLDER [GLOB ...]
"""

import shutil
import sys
import zlib
from pathlib import Path

import numpy as np

from deformable_attention import call_custom_op
from onnxbase import Case
from ops.test_rows import ROWS
from ops.vision_rows import FOR_RUNTIMES

_INT32 = np.iinfo(np.int32)
#: The rows' integers near 2^53 are brought down by this, since most runtimes have only int32.
_MODULUS = 2**20


def save_cases(root: Path, globs: list[str]) -> None:
    """Those that are not there yet. Runtimes see no difference in a row of the legacy format."""
    for row in (*FOR_RUNTIMES, *ROWS):
        folder = root / row.id.replace("/", "_")
        is_wanted = any(map(folder.match, globs)) and not (row.refused or row.legacy)
        if not is_wanted or (folder / "ops.txt").exists():
            continue
        shutil.rmtree(folder, ignore_errors=True)
        rng = np.random.default_rng(zlib.crc32(row.id.encode()))
        feeds = [[_narrowed(entry.array(rng, turn)) for entry in row.inputs] for turn in (0, 1)]
        case = Case(
            folder,
            row.graph,
            feeds[0],
            weights={name: entry.array(rng, 0) for name, entry in row.weights.items()},
            dynamic={position: entry.unknown_axes for position, entry in enumerate(row.inputs)},
        )
        for suffix, feed in zip(("", "2"), feeds, strict=True):
            results = enumerate(case.run_paddle(feed))
            np.savez(folder / f"inputs{suffix}.npz", **{f"x{i}": x for i, x in enumerate(feed)})
            np.savez(folder / f"expected{suffix}.npz", **{f"out{i}": x for i, x in results})
        if row.ops == ["ms_deformable_attn"]:
            call_custom_op(folder)
        (folder / "ops.txt").write_text(" ".join(row.ops))


def _exceeds_int32(array: np.ndarray) -> np.ndarray:
    if array.dtype != np.int64:
        return np.zeros(array.shape, bool)
    return (array < _INT32.min) | (array > _INT32.max)


def _narrowed(array: np.ndarray) -> np.ndarray:
    if array.dtype != np.int64:
        return array
    return np.where(_exceeds_int32(array), np.fmod(array, _MODULUS), array)


if __name__ == "__main__":
    save_cases(Path(sys.argv[1]), sys.argv[2:] or ["*"])
