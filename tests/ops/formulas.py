"""Graphs of ops that Paddle's CPU build cannot run. A NumPy formula stands in for their kernel."""

import json

import numpy as np
import paddle

_ATTRIBUTE_TYPES = {bool: "0.a_bool", int: "0.a_i32", float: "0.a_f32", str: "0.a_str"}
_FLASH = "dropout causal return_softmax is_test rng_name"
_QUANT = "quant_scale quant_round_type quant_max_bound quant_min_bound"
#: The ops that a CPU build may refuse even to save -> their attributes.
_GPU_OPS = {
    **dict.fromkeys(["flash_attn", "flash_attn_qkvpacked"], _FLASH),
    **dict.fromkeys(["fast_ln", "fast_rms_norm", "fused_rms_norm_ext"], "epsilon"),
    **dict.fromkeys(["max_with_index", "min_with_index"], "dim keepdim flatten"),
    **dict.fromkeys(
        ["depthwise_conv2d_bias", "depthwise_conv3d_bias"],
        "strides paddings padding_algorithm groups dilations data_format",
    ),
    "fused_bias_act": f"act_method compute_dtype {_QUANT}",
    "fused_gemm_epilogue": "trans_x trans_y activation",
    "fused_rotary_position_embedding": "use_neox_rotary_style time_major rotary_emb_base",
    "memory_efficient_attention": "causal dropout_p scale is_test",
    "rms_norm": "normalized_shape epsilon",
}
_calls = []


def _typed(value):
    if isinstance(value, list):
        return {"#": "0.a_array", "D": list(map(_typed, value))}
    return {"#": _ATTRIBUTE_TYPES[type(value)], "D": value}


def gpu_op(name, *arguments):
    """As paddle._C_ops, within by_formula. It saves an svd, for its three results, in the op's
    place, and a conj of each operand."""
    names = _GPU_OPS[name].split()
    operands, values = arguments[: -len(names)], arguments[-len(names) :]
    _calls.append((name, [x is not None for x in operands], dict(zip(names, values, strict=True))))
    total = sum(paddle.conj(x).astype("float32").sum() for x in operands if x is not None)
    return paddle._C_ops.svd(total.reshape([1, 1]), False)


def _write_gpu_ops(folder):
    path = folder / "model.json"
    model, marked = json.loads(path.read_text()), []
    for op in model["program"]["regions"][0]["blocks"][0]["ops"]:
        if op["#"] == "1.conj":
            marked.append(op["I"][0])
        elif op["#"] == "1.svd":
            name, present, attributes = _calls.pop(0)
            op["#"], op["I"] = f"1.{name}", [marked.pop(0) if x else {"%": 0} for x in present]
            op["A"] = [{"N": key, "AT": _typed(value)} for key, value in attributes.items()]
    path.write_text(json.dumps(model))


def by_formula(graph, formula):
    """`formula` takes float64 for the first tensor's float dtype, and returns it."""

    def marked(*tensors):
        _calls.clear()
        return graph(*tensors)

    def in_float64(*arrays):
        with np.errstate(all="ignore"):
            results = formula(*(x.astype("float64") if x.dtype.kind == "f" else x for x in arrays))
        results = results if isinstance(results, list) else [results]
        return [x.astype(arrays[0].dtype) if x.dtype.kind == "f" else x for x in results]

    marked.formula, marked.rewrite = in_float64, _write_gpu_ops
    return marked


def custom_op(name, formula, dtype=None, **attributes):
    """A toolkit's op on all the inputs. Its library is absent, so it is written into the file."""

    def stand_in(*tensors):
        total = paddle.add_n([x.astype("float32").sum() for x in tensors])
        return paddle.conj(total.astype(dtype or tensors[0].dtype))

    def rewrite(folder):
        path = folder / "model.json"
        model = json.loads(path.read_text())
        ops = model["program"]["regions"][0]["blocks"][0]["ops"]
        [op] = (op for op in ops if op["#"] == "1.conj")
        op["#"] = f"3.{name}"
        names = {
            item["AT"]["D"]: data["O"][0]["%"]
            for data in ops
            for item in data["A"]
            if data["#"] == "1.data" and item["N"] == "name"
        }
        op["I"] = [{"%": names[key]} for key in sorted(names)]
        op["A"] = [{"N": key, "AT": _typed(value)} for key, value in attributes.items()]
        path.write_text(json.dumps(model))

    graph = by_formula(stand_in, formula)
    graph.rewrite = rewrite
    return graph
