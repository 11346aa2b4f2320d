"""Export a text encoder, a ControlNet and a UNet in one call, and chain them in onnxruntime.

The three are miniatures with random weights and Stable Diffusion's interfaces: the ControlNet
returns 13 residuals, which the UNet takes as inputs.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from paddle.static import InputSpec

import p2o_ext

WIDTH, TOKENS, WORDS = 16, 7, 50
RESIDUALS = [*(f"down_{i}" for i in range(12)), "mid"]
#: Of the 12 blocks on the way down. Each stride of 2 starts a new resolution.
STRIDES = [1, 1, 1, 2, 1, 1, 2, 1, 1, 2, 1, 1]
TOLERANCE = 1e-4


class TextEncoder(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, dropout=0, activation="gelu")

    def forward(self, ids: Tensor) -> Tensor:
        causal = paddle.triu(paddle.full([TOKENS, TOKENS], -np.inf), 1)
        return self.layer(self.embedding(ids), causal)


class Encoder(nn.Layer):
    """The half that the ControlNet and the UNet have in common."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.time = nn.Conv2D(4, WIDTH, 3, padding=1), nn.Linear(WIDTH, WIDTH)
        self.blocks = nn.LayerList(nn.Conv2D(WIDTH, WIDTH, 3, s, padding=1) for s in STRIDES)
        self.norm, self.attention = nn.GroupNorm(4, WIDTH), nn.MultiHeadAttention(WIDTH, 2)

    def forward(self, sample: Tensor, timestep: Tensor, text: Tensor) -> list[Tensor]:
        phases = timestep.unsqueeze(1) * paddle.exp(-paddle.arange(WIDTH, dtype="float32"))
        x, features = self.stem(sample) + self.time(paddle.sin(phases)).unsqueeze([2, 3]), []
        for block in self.blocks:
            x = block(F.silu(self.norm(x)))
            features.append(x)
        attended = self.attention(x.flatten(2).transpose([0, 2, 1]), text, text)
        return [*features, x + attended.transpose([0, 2, 1]).reshape(paddle.shape(x))]


class ControlNet(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.hint = Encoder(), nn.Conv2D(3, 4, 8, stride=8)

    def forward(self, sample: Tensor, timestep: Tensor, text: Tensor, hint: Tensor) -> list[Tensor]:
        return self.encoder(sample + self.hint(hint), timestep, text)


class UNet(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.head = Encoder(), nn.Conv2D(WIDTH, 4, 3, padding=1)

    def forward(
        self, sample: Tensor, timestep: Tensor, text: Tensor, residuals: list[Tensor]
    ) -> Tensor:
        features = self.encoder(sample, timestep, text)
        x = features[12] + residuals[12]
        for i in range(11, -1, -1):
            x = F.silu(x + features[i] + residuals[i])
            if STRIDES[i] == 2:
                x = F.interpolate(x, scale_factor=2)
        return self.head(x) / 10


def save_models(folder: Path) -> dict[str, nn.Layer]:
    def image(name: str, channels: int) -> InputSpec:
        return InputSpec([None, channels, None, None], name=name)

    text = InputSpec([None, TOKENS, WIDTH], name="text")
    shared = [image("sample", 4), InputSpec([None], name="timestep"), text]
    models = {
        "text_encoder": (TextEncoder(), [InputSpec([None, TOKENS], "int64", "ids")]),
        "controlnet": (ControlNet(), [*shared, image("hint", 3)]),
        "unet": (UNet(), [*shared, [image(name, WIDTH) for name in RESIDUALS]]),
    }
    for name, (layer, spec) in models.items():
        layer.eval()
        paddle.jit.save(layer, str(folder / name / "inference"), input_spec=spec)
    return {name: layer for name, (layer, _) in models.items()}


def export_pipeline(folder: Path) -> dict[str, onnxruntime.InferenceSession]:
    results = p2o_ext.export_all(
        folder,
        opset=17,
        save_dir=folder / "onnx",
        clamp_inf=1e4,
        per_model={
            "text_encoder": {"output_names": ["text"]},
            "controlnet": {"output_names": RESIDUALS},
            "unet": {"output_names": ["noise"]},
        },
    )
    for result in results.values():
        if isinstance(result, p2o_ext.ExportError):
            raise result
    return {name: onnxruntime.InferenceSession(result.path) for name, result in results.items()}


def step_in_onnxruntime(
    sessions: dict[str, onnxruntime.InferenceSession], feed: dict[str, np.ndarray]
) -> np.ndarray:
    """Each model's outputs are named as the next ones' inputs, so they chain by name."""
    values = dict(feed)
    for name in ("text_encoder", "controlnet", "unet"):
        session = sessions[name]
        outputs = session.run(
            None, {entry.name: values[entry.name] for entry in session.get_inputs()}
        )
        values.update(zip((entry.name for entry in session.get_outputs()), outputs, strict=True))
    return denoised(values["sample"], values["noise"])


def step_in_paddle(layers: dict[str, nn.Layer], feed: dict[str, np.ndarray]) -> np.ndarray:
    ids, sample, timestep, hint = map(paddle.to_tensor, feed.values())
    text = layers["text_encoder"](ids)
    residuals = layers["controlnet"](sample, timestep, text, hint)
    return denoised(feed["sample"], layers["unet"](sample, timestep, text, residuals).numpy())


def denoised(
    sample: np.ndarray, noise: np.ndarray, sigma: float = 1.0, next_sigma: float = 0.5
) -> np.ndarray:
    """One Euler step."""
    return sample + (next_sigma - sigma) * noise


def main() -> int:
    paddle.seed(0)
    rng, errors = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        layers = save_models(Path(folder))
        sessions = export_pipeline(Path(folder))
    for batch, height, width in ((1, 16, 16), (2, 8, 24)):
        feed = {
            "ids": rng.integers(WORDS, size=(batch, TOKENS)),
            "sample": rng.standard_normal((batch, 4, height, width), "float32"),
            "timestep": np.full(batch, 40, "float32"),
            "hint": rng.random((batch, 3, 8 * height, 8 * width), "float32"),
        }
        errors.append(
            np.abs(step_in_onnxruntime(sessions, feed) - step_in_paddle(layers, feed)).max()
        )
        print(f"batch {batch}, latent {height}x{width}: error against Paddle {errors[-1]:.1e}")
    return int(not max(errors) < TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
