"""Make a float16 model, and run it as a runtime with half-precision kernels does.

Paddle's CPU build refuses to save most float16 ops, so a float32 file is retyped. onnxruntime's CPU
carries float32 from node to node, which hides an overflow between them. onnx's reference evaluator
computes in half.
"""

import json

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from onnxbase import open_session

#: A float16 model gives these ops their numbers and statistics in float32.
_READ_FLOAT32_CONSTANTS = {"1.batch_norm", "1.batch_norm_", "1.clip", "1.full_like", "1.scale"}
#: The reference evaluator lacks these, gets some of their forms wrong, or takes seconds.
_BY_ONNXRUNTIME = """Conv ConvTranspose Gather GridSample HardSigmoid HardSwish LRN MaxRoiPool
NonMaxSuppression Resize Softplus Softsign Unique""".split()


def retype_as_half(folder):
    file = folder / "model.json"
    model = json.loads(file.read_text())
    ops = model["program"]["regions"][0]["blocks"][0]["ops"]
    kept = {x["%"] for op in ops if op["#"] in _READ_FLOAT32_CONSTANTS for x in op["I"][1:]}
    for position, op in enumerate(ops):
        if op["#"] != "1.full" or op["O"][0]["%"] not in kept:
            text = json.dumps(op).replace("0.t_f32", "0.t_f16").replace('"float32"', '"float16"')
            ops[position] = json.loads(text)
    file.write_text(json.dumps(model))


class _Alone(OpRun):
    """One node in a session of its own, so that its result is still rounded to half."""

    op_domain = ""

    def _run(self, *arrays, **_attributes):
        node, helper = self.onnx_node, onnx.helper
        feed = {name: np.asarray(x) for name, x in zip(node.input, arrays, strict=True) if name}
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
        model = helper.make_model(
            helper.make_graph([node], "alone", inputs, outputs),
            opset_imports=[helper.make_opsetid("", self.run_params["opsets"][""])],
            ir_version=9,
        )
        return tuple(open_session(model.SerializeToString()).run(None, feed))


_NEW_OPS = [type(name, (_Alone,), {}) for name in _BY_ONNXRUNTIME]


def run_in_half(model, feed):
    given = dict(zip((entry.name for entry in model.graph.input), feed, strict=True))
    with np.errstate(all="ignore"):
        return list(map(np.asarray, ReferenceEvaluator(model, new_ops=_NEW_OPS).run(None, given)))
