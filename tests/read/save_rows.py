"""Save and run the rows of the op table with the Paddle of this Python, for test_paddle2_rows.py.

    cd tests && python -m read.save_rows FOLDER [PATTERN]

Each row gets a folder. One that this Paddle cannot build or run gets no expected.npz. A row can
end the process: start it again, and it goes on with the next.
"""

import faulthandler
import importlib
import re
import sys
import zlib
from pathlib import Path

import numpy as np
import paddle

from ops.rows_legacy import PADDLE_2_ROWS

_SECONDS_FOR_A_ROW = 20
_MODULES = sorted(file.stem for file in Path(__file__).parents[1].glob("ops/rows_*.py"))


def all_rows():
    """The rows that convert, each graph once."""
    rows = [row for name in _MODULES for row in importlib.import_module(f"ops.{name}").ROWS]
    rows += PADDLE_2_ROWS
    return {row.id.removesuffix("-legacy"): row for row in rows if not row.refused}


def folder_name(row_id):
    return f"{re.sub(r'[^a-z0-9_]', '-', row_id)[:80]}.{zlib.crc32(row_id.encode()):x}"


def _parameter(name, array):
    attribute = paddle.ParamAttr(name, paddle.nn.initializer.Assign(array))
    return paddle.create_parameter(array.shape, array.dtype.name, attr=attribute)


def save_row(row, folder):
    rng = np.random.default_rng(zlib.crc32(row.id.encode()))
    feeds = [{f"x{i}": x.array(rng, turn) for i, x in enumerate(row.inputs)} for turn in (0, 1)]
    if "_along_axis" in row.id and any(
        x.dtype.kind == "i" and (x < 0).any() for feed in feeds for x in feed.values()
    ):
        raise ValueError("With a negative index, Paddle 2 reaches outside its operand.")
    main, startup = paddle.static.Program(), paddle.static.Program()
    executor, prefix = paddle.static.Executor(paddle.CPUPlace()), str(folder / "model")
    with paddle.static.program_guard(main, startup), paddle.utils.unique_name.guard():
        inputs = []
        for entry, (name, x) in zip(row.inputs, feeds[0].items(), strict=True):
            shape = [-1 if axis in entry.unknown_axes else n for axis, n in enumerate(x.shape)]
            inputs.append(paddle.static.data(name, shape, x.dtype.name))
        weights = {name: _parameter(name, x.array(rng, 0)) for name, x in row.weights.items()}
        outputs = paddle.utils.flatten(row.graph(*inputs, **weights))
        executor.run(startup)
        paddle.static.save_inference_model(prefix, inputs, outputs, executor, program=main)
    program, names, fetches = paddle.static.load_inference_model(prefix, executor)
    for suffix, feed in zip(("", "2"), feeds, strict=True):
        given = {name: feed[name] for name in names}
        results = executor.run(
            program, {k: x.copy() for k, x in given.items()}, fetches, return_numpy=False
        )
        np.savez(
            folder / f"expected{suffix}", **{f"out{i}": np.array(x) for i, x in enumerate(results)}
        )
        np.savez(folder / f"inputs{suffix}", **given)


def _absent(name):
    """Stands in for a function of Paddle 3, so that only the rows that call it fail."""
    if name.startswith("_"):
        raise AttributeError(name)

    def fail(*arguments, **keywords):
        raise NotImplementedError(name)

    return fail


def main(root, pattern=""):
    for module in (paddle, paddle._C_ops, paddle.nn.functional, paddle.linalg):
        module.__getattr__ = _absent
    paddle.disable_signal_handler()
    paddle.enable_static()
    for row_id, row in all_rows().items():
        folder = Path(root, folder_name(row_id))
        if folder.exists() or not re.search(pattern, row_id):
            continue
        folder.mkdir(parents=True)
        faulthandler.dump_traceback_later(_SECONDS_FOR_A_ROW, exit=True)  # Paddle 2 can hang.
        try:
            with paddle.static.scope_guard(paddle.static.Scope()):
                save_row(row, folder)
        except Exception as error:
            (folder / "failure.txt").write_text(f"{type(error).__name__}: {str(error)[-300:]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
