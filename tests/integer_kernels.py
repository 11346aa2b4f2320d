"""What onnxruntime's optimiser makes of a quantised file."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort

WEIGHT_OF_KERNEL = {"MatMulIntegerToFloat": 1, "QGemm": 3, "QLinearConv": 3, "QLinearMatMul": 3}


def optimized(path):
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = f"{path}.fused", 3
    ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return onnx.load(options.optimized_model_filepath)


def kernels(path):
    return Counter(node.op_type for node in optimized(path).graph.node)


def constants_of(model):
    return {x.name: onnx.numpy_helper.to_array(x) for x in model.graph.initializer}


def assert_no_kernel_can_saturate(path):
    """Without VNNI, two products of a uint8 and an int8 are added in 16 bits."""
    model = optimized(path)
    constants, makers = constants_of(model), {x.output[0]: x for x in model.graph.node}
    for node in model.graph.node:
        if (position := WEIGHT_OF_KERNEL.get(node.op_type)) is None:
            continue
        w = constants.get(node.input[position])
        if w is None or w.dtype == np.uint8 or (w.ndim == 4 and w.shape[1] == 1):
            continue
        source = makers[node.input[0]]
        while source.op_type in ("Flatten", "MaxPool", "NhwcMaxPool", "Reshape", "Transpose"):
            source = makers[source.input[0]]
        largest = int(constants[source.input[2]]) if source.op_type == "Clip" else 255
        rows = np.sort(w.reshape(len(w), -1) if w.ndim > 2 else w.T).astype(int)
        assert largest * max(rows[:, -2:].sum(1).max(), -rows[:, :2].sum(1).min()) < 2**15


def without_optimizer(path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
