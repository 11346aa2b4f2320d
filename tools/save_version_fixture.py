"""Save tests/data/paddle_<version>: one small model, as the Paddle that runs this script writes it.

The model has the ops whose attribute types changed between Paddle 2.6 and 3.3.
"""

from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.base.proto import framework_pb2
from paddle.vision.ops import DeformConv2D


class Net(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.conv, self.batch_norm = nn.Conv2D(3, 4, 3, padding=1), nn.BatchNorm2D(4)
        self.offset, self.deform = nn.Conv2D(4, 18, 3, padding=1), DeformConv2D(4, 4, 3, padding=1)
        self.group_norm, self.linear = nn.GroupNorm(2, 4, epsilon=0.1), nn.Linear(4, 2)

    def forward(self, image: paddle.Tensor) -> list[paddle.Tensor]:
        x = F.leaky_relu(self.batch_norm(self.conv(image)), 0.3)
        x = F.max_pool2d(self.deform(x, self.offset(x)), 3, stride=2, padding=1)
        x = F.interpolate(F.pad(x, [1, 0, 0, 2], value=0.5), scale_factor=2, mode="bilinear")
        x = F.softplus(self.group_norm(x), beta=2)
        return [x, self.linear(F.adaptive_avg_pool2d(x, 1).flatten(1))]


def strip_call_stacks(model: Path) -> None:
    """Legacy ops record the Python stack that built them, local paths included."""
    program = framework_pb2.ProgramDesc.FromString(model.read_bytes())
    for attribute in (a for block in program.blocks for op in block.ops for a in op.attrs):
        if attribute.name == "op_callstack":
            del attribute.strings[:]
    model.write_bytes(program.SerializeToString())


def main() -> None:
    version = ".".join(paddle.__version__.split(".")[:2])
    folder = Path(__file__).parents[1] / "tests" / "data" / f"paddle_{version}"
    folder.mkdir(exist_ok=True)
    paddle.seed(0)
    net = Net()
    net.eval()
    rng = np.random.default_rng(0)
    for suffix, shape in (("", (1, 3, 6, 8)), ("2", (2, 3, 9, 5))):
        image = rng.standard_normal(shape).astype("float32")
        outputs = {f"out{i}": x.numpy() for i, x in enumerate(net(paddle.to_tensor(image)))}
        np.savez(folder / f"inputs{suffix}.npz", image=image)
        np.savez(folder / f"expected{suffix}.npz", **outputs)
    spec = [paddle.static.InputSpec([None, 3, None, None], "float32", "image")]
    paddle.jit.save(net, str(folder / "model"), input_spec=spec)
    (folder / "model.pdiparams.info").unlink(missing_ok=True)
    if (folder / "model.pdmodel").exists():
        strip_call_stacks(folder / "model.pdmodel")


if __name__ == "__main__":
    main()
