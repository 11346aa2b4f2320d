"""Write data/paddle2_ops: legacy ops that Paddle 3 computes otherwise than Paddle 2, or not at all.

cd tests && python -m ops.save_paddle2_ops    # With Paddle 2.6.2.
"""

from pathlib import Path

import numpy as np
import paddle

from ops.rows_legacy import legacy_op

FOLDER = Path(__file__).parents[1] / "data" / "paddle2_ops"


def ties(dtype):
    half, odd = np.dtype(dtype).type(0.5), 2.0 ** np.finfo(dtype).nmant + 1
    numbers = np.array([np.nextafter(half, 0), half, 1.5, 2.5, 2.6, odd, np.inf, np.nan], dtype)
    return np.concatenate([numbers, -numbers])


def feed(rng, height, width, scale):
    return {
        "image": rng.standard_normal((1, 2, height, width), "float32"),
        "scale": np.float32([scale]),
        "size": np.int32([width, 4]),
        "single": ties("float32"),
        "double": ties("float64"),
    }


def graph(image, scale, size, single, double):
    yield from (paddle.round(single), paddle.round(double), legacy_op("fill_zeros_like")(image))
    for mode in ("nearest", "bilinear", "bicubic"):
        kind = f"{mode}_interp"
        common = {"interp_method": mode, "align_corners": False, "align_mode": 0}
        yield legacy_op(kind, scale=2.0, **common)(image)
        yield legacy_op(kind, scale=1.5, data_layout="NHWC", **common)(image)
        yield legacy_op(kind, "X Scale", **common)(image, scale)
        yield legacy_op(kind, "X OutSize", scale=2.0, **common)(image, size)


def drop_call_stacks(file):
    program = paddle.static.Program.parse_from_string(file.read_bytes())
    for op in program.global_block().ops:
        op._remove_attr("op_callstack")
    file.write_bytes(program.desc.serialize_to_string())


def save_with_results(folder, inputs, outputs, feeds):
    executor = paddle.static.Executor(paddle.CPUPlace())
    paddle.static.save_inference_model(str(folder / "model"), inputs, outputs, executor)
    program, _, fetches = paddle.static.load_inference_model(str(folder / "model"), executor)
    if (folder / "model.pdmodel").exists():
        drop_call_stacks(folder / "model.pdmodel")
    for suffix, arrays in zip(("", "2"), feeds, strict=True):
        results = enumerate(executor.run(program, arrays, fetches))
        np.savez(folder / f"inputs{suffix}", **arrays)
        np.savez_compressed(folder / f"expected{suffix}", **{f"out{i}": x for i, x in results})


def main():
    paddle.enable_static()
    rng = np.random.default_rng(0)
    feeds = [feed(rng, 3, 5, 1.5), feed(rng, 7, 3, 0.75)]
    inputs = [
        paddle.static.data(name, [1, 2, -1, -1] if name == "image" else x.shape, x.dtype.name)
        for name, x in feeds[0].items()
    ]
    outputs = list(graph(*inputs))
    save_with_results(FOLDER, inputs, outputs, feeds)


if __name__ == "__main__":
    main()
