"""Write data/paddle1_ops and data/paddle1_control_flow, as published models of 1.x spell them.

python tests/read/save_paddle1_ops.py    # With Paddle 1.8.5, which needs Python 3.7.
"""

from pathlib import Path

import numpy as np
from paddle import fluid
from paddle.fluid import layers
from paddle.fluid.proto import framework_pb2

DATA = Path(__file__).parents[1] / "data"


def bare(kind, inputs, outputs="Out", dtype="float32", **attributes):
    """An op that no function of 1.8 appends any more. Returns its first result."""
    block = fluid.default_main_program().current_block()
    results = {slot: block.create_var(dtype=dtype) for slot in outputs.split()}
    block.append_op(type=kind, inputs=inputs, outputs=results, attrs=attributes)
    return next(iter(results.values()))


def layout(image, pads):
    for mode in ("constant", "reflect", "edge"):
        for order in ("NCHW", "NHWC"):
            yield layers.pad2d(image[:1, :3], [1, 0, 2, 1], mode, 1.5, order)
            yield layers.pad2d(image[:1, :3], pads, mode, 1.5, order)
    yield layers.space_to_depth(image, 2)
    yield from (bare("flatten", {"X": image}, axis=axis) for axis in (0, 2, 4))
    wider = bare("unsqueeze", {"X": image}, axes=[0, 3])
    yield from (wider, bare("squeeze", {"X": wider}, axes=[3]))
    yield layers.expand(image[:1, :1], [1, 2, 1, 2])
    yield layers.expand_as(image[:, :2], image)
    yield layers.crop_tensor(image, [1, 2, 3, 2], [0, 1, 1, 2])
    yield from (bare("roll", {"X": image}, shifts=[1], dims=[2]), layers.flip(image, [3]))
    yield layers.shuffle_channel(image, 2)
    yield layers.strided_slice(image, [2, 3], [3, 9], [-1, -1], [-1, -1])


def single_numbers(image):
    """Each has the shape [1], so they can be concatenated."""
    sizes, row = layers.shape(image), layers.reshape(image, [-1])
    numbers = [layers.reduce_sum(image), layers.reduce_max(row, 0), layers.mean(image), row[3]]
    yield layers.concat(numbers)
    yield layers.concat([sizes[0], sizes[-1], layers.reduce_sum(sizes), layers.reduce_prod(sizes)])
    yield from (layers.argmax(row), layers.matmul(row, row, alpha=0.5))
    yield layers.cast(layers.reduce_any(row > 0), "int32")
    yield bare("dot", {"X": image[0, 0], "Y": image[0, 1]})


def network(image, ids):
    vector = layers.pool2d(image, pool_type="avg", global_pooling=True)
    yield layers.fc(vector, 3, act="relu")
    yield layers.data_norm(layers.reshape(vector, [-1, 4]))
    yield layers.batch_norm(layers.conv2d(image, 2, 3, padding=1), is_test=True)
    yield layers.conv2d_transpose(image, 1, filter_size=2, stride=2)
    yield layers.pool2d(image, 3, "max", 2, ceil_mode=True)
    yield layers.adaptive_pool2d(image, 2, "max")
    yield layers.dropout(image, 0.25, is_test=True)
    yield layers.lrn(image, 3, alpha=0.2)
    yield from (layers.prelu(image, mode) for mode in ("all", "channel"))
    yield from (layers.swish(image, 2.0), layers.relu6(image, 1.0), layers.soft_relu(image, 1.0))
    yield from (layers.hard_swish(image, 2.0, 4.0, 1.0), layers.hard_sigmoid(image))
    yield from (layers.leaky_relu(image), layers.l2_normalize(image, 1))
    yield layers.elementwise_mul(image, vector, axis=0)
    yield layers.elementwise_sub(image, layers.reshape(vector[0], [4, 1, 1, 1])[:, :, 0], axis=1)
    yield layers.elementwise_add(image, layers.reshape(vector[0], [4]), axis=1)
    yield layers.affine_channel(image, *(layers.create_parameter([4], "float32") for _ in "ab"))
    for corners in (False, True):
        yield layers.resize_nearest(image[:1, :1], scale=1.5, align_corners=corners)
        yield layers.resize_bilinear(image[:1, :1], scale=2.0, align_corners=corners)
        yield layers.resize_bilinear(image[:1, :1], [5, 3], align_corners=corners, align_mode=0)
    yield from (layers.one_hot(ids, 4), layers.embedding(ids, [4, 2], padding_idx=1))
    yield from layers.topk(image, 2)
    yield layers.fill_constant_batch_size_like(image, [1, 2], "int64", 2**24 + 1)


def detection(image, boxes, info):
    yield from layers.anchor_generator(image, [32.0, 50.0], [0.5, 3.0], stride=[16.0, 8.0])
    large = layers.resize_nearest(image, scale=7.0)
    yield from layers.density_prior_box(image, large, [2], [9.0], [2.0], flatten_to_2d=True)
    yield layers.box_clip(boxes, info)


def ops(image, pads, ids, boxes, info):
    yield from layout(image, pads)
    yield from single_numbers(image)
    yield from network(image, ids)
    yield from detection(image, boxes, info)


def control_flow(image, pads):
    is_single, total = layers.shape(image)[0] == 1, layers.reduce_sum(image)
    yield layers.cond(is_single, lambda: image * 2, lambda: layers.exp(image))

    chosen = layers.fill_constant([1], "float32", 0)
    with layers.Switch() as switch:
        with switch.case(pads[0] > 5):
            layers.assign(total * 2, chosen)
        with switch.case(is_single):
            layers.assign(total + 1, chosen)
        with switch.default():
            layers.assign(total * 3, chosen)
    yield chosen * 1

    count, limit = layers.fill_constant([1], "int64", 0), layers.cast(pads[0], "int64")
    array, go_on = layers.create_array("float32"), layers.less_than(count, limit)
    with layers.While(go_on).block():
        layers.assign(total * 0.5 + 1, total)
        layers.array_write(total, count, array)
        layers.less_than(layers.increment(count), limit, cond=go_on)
    yield from (total * 1, layers.tensor_array_to_tensor(array, 0)[0], layers.array_length(array))
    yield layers.array_read(array, limit - 1)


def feed(rng, batch, height, width, pads):
    return {
        "image": rng.randn(batch, 4, height, width).astype("float32"),
        "pads": np.int32(pads),
        "ids": rng.randint(0, 4, (3 * batch, 1)).astype("int64"),
        "boxes": rng.uniform(-10, 40, (3 * batch, 4)).astype("float32"),
        "info": np.float32([[31 * batch, 45, 2]]),
    }


def drop_call_stacks(file):
    program = framework_pb2.ProgramDesc.FromString(file.read_bytes())
    for op in (op for block in program.blocks for op in block.ops):
        for attribute in [item for item in op.attrs if item.name == "op_callstack"]:
            op.attrs.remove(attribute)
    file.write_bytes(program.SerializeToString())


def save(folder, graph):
    rng, place = np.random.RandomState(0), fluid.CPUPlace()
    feeds, executor = (
        [feed(rng, 1, 4, 6, [2, 1, 0, 2]), feed(rng, 2, 6, 4, [1, 2, 1, 0])],
        fluid.Executor(place),
    )
    shapes = {
        "image": [-1, 4, -1, -1],
        "pads": [4],
        "ids": [-1, 1],
        "boxes": [-1, 4],
        "info": [1, 3],
    }
    main, startup = fluid.Program(), fluid.Program()
    startup.random_seed = 1
    with fluid.program_guard(main, startup):
        inputs = [
            fluid.data(name, shapes[name], x.dtype.name, lod_level=int(name == "boxes"))
            for name, x in feeds[0].items()
        ]
        inputs = inputs[: graph.__code__.co_argcount]
        outputs = list(graph(*inputs))
        executor.run(startup)
        fluid.io.save_inference_model(
            str(folder),
            [x.name for x in inputs],
            outputs,
            executor,
            main,
            params_filename="__params__",
        )
    drop_call_stacks(folder / "__model__")
    weights = "__params__" if (folder / "__params__").exists() else None
    program, names, fetches = fluid.io.load_inference_model(
        str(folder), executor, params_filename=weights
    )
    for suffix in ("", "2"):
        given = {name: x for name, x in feeds.pop(0).items() if name in names}
        np.savez(str(folder / f"inputs{suffix}"), **given)
        if "boxes" in given:  # box_clip wants its boxes as the sequence of one image.
            given["boxes"] = fluid.create_lod_tensor(given["boxes"], [[len(given["boxes"])]], place)
        results = enumerate(executor.run(program, given, fetches, return_numpy=False))
        np.savez_compressed(
            str(folder / f"expected{suffix}"), **{f"out{i}": np.array(x) for i, x in results}
        )


if __name__ == "__main__":
    save(DATA / "paddle1_ops", ops)
    save(DATA / "paddle1_control_flow", control_flow)
