import paddle.nn.functional as F

from audit.row import N, Row, W, f32

ROWS = [Row("relu", "dynamic", F.relu, f32(N, 3, W), emits="Relu")]
