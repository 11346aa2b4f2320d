"""Save a small deformable-convolution model, export it twice, and compare with Paddle."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("GLOG_minloglevel", "2")

import logging
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import p2o_ext

warnings.filterwarnings("ignore", module="paddle")

import paddle  # noqa: E402
from paddle.vision.ops import DeformConv2D  # noqa: E402

TOLERANCE = 1e-4


class DeformableBlock(paddle.nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.offsets_and_mask = paddle.nn.Conv2D(3, 27, 3, padding=1)
        self.conv = DeformConv2D(3, 8, 3, padding=1)

    def forward(self, image: paddle.Tensor) -> paddle.Tensor:
        offsets, mask = paddle.split(self.offsets_and_mask(image), [18, 9], axis=1)
        return paddle.nn.functional.relu(self.conv(image, offsets, paddle.sigmoid(mask)))


def main() -> int:
    logging.getLogger("p2o_ext").setLevel(logging.ERROR)
    paddle.seed(0)
    model, image = DeformableBlock(), paddle.randn([2, 3, 24, 32])
    expected, errors = model(image).numpy(), []
    with tempfile.TemporaryDirectory() as folder:
        spec = paddle.static.InputSpec([None, 3, None, None], name="image")
        paddle.jit.save(model, str(Path(folder, "model")), input_spec=[spec])
        for opset in (19, 11):
            exported = p2o_ext.export(folder, opset=opset)
            ops = [node.op_type for node in onnx.load(exported).graph.node]
            form = "native DeformConv" if "DeformConv" in ops else "decomposed"
            session = onnxruntime.InferenceSession(exported.path)
            errors.append(np.abs(session.run(None, {"image": image.numpy()})[0] - expected).max())
            print(f"opset {opset}: {form}, {len(ops)} nodes, error against Paddle {errors[-1]:.1e}")
    return int(not max(errors) < TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
