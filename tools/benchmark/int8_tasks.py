"""Three trained models, with inputs for them and the measure by which their users judge them."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .models import FOLDER, find
from .running import Feed, apart

Array = NDArray[Any]

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
#: Package -> the photographs that it ships.
_PHOTOGRAPHS = {
    "skimage": "data/astronaut.png data/camera.png data/chelsea.png data/coffee.png "
    "data/motorcycle_left.png data/rocket.jpg",
    "sklearn": "datasets/images/china.jpg datasets/images/flower.jpg",
}


@dataclass(frozen=True)
class Task:
    folder: Callable[[], Path]
    #: One input of the model.
    draw: Callable[[np.random.Generator], Array]
    #: From the float output and another, to a number from 0 to 1.
    agreement: Callable[[Array, Array], float]
    measure: str
    #: How many inputs calibrate, and how many others judge.
    calibrating: int
    judging: int
    least_agreement: float
    largest_size: float

    def feeds(self, count: int, seed: int) -> Iterator[Feed]:
        rng = np.random.default_rng(seed)
        return ({"x": self.draw(rng)} for _ in range(count))


def _normalised(picture: Any, mean: Any, deviation: Any) -> Array:
    values = (np.asarray(picture) / 255 - mean) / deviation
    return np.ascontiguousarray(values.transpose(2, 0, 1)[None], np.float32)


def _line(rng: np.random.Generator) -> Array:
    from tools.rendered_text import line

    return _normalised(line(rng)[0], 0.5, 0.5)


def _page(rng: np.random.Generator) -> Array:
    from tools.rendered_text import page

    return _normalised(page(rng)[0], _MEAN, _DEVIATION)


def _crop(rng: np.random.Generator) -> Array:
    from PIL import Image

    files = [_folder_of(x) / name for x, names in _PHOTOGRAPHS.items() for name in names.split()]
    picture = Image.open(files[rng.integers(len(files))]).convert("RGB")
    side = int(min(picture.size) * rng.uniform(0.4, 1))
    left, top = (int(rng.integers(size - side + 1)) for size in picture.size)
    box = left, top, left + side, top + side
    return _normalised(picture.resize((224, 224), Image.Resampling.BICUBIC, box), _MEAN, _DEVIATION)


def _folder_of(package: str) -> Path:
    if not (spec := importlib.util.find_spec(package)) or not spec.origin:
        raise SystemExit("The photographs come with scikit-image and scikit-learn. Install both.")
    return Path(spec.origin).parent


def _same_text(expected: Array, got: Array) -> float:
    """Class 0 is the blank, and the last class is the space."""
    texts = []
    for best in (expected[0].argmax(-1), got[0].argmax(-1)):
        changes = best[np.diff(best, prepend=-1) != 0]
        texts.append(changes[(changes > 0) & (changes < expected.shape[-1] - 1)].tolist())
    return float(texts[0] == texts[1])


def _overlap(expected: Array, got: Array) -> float:
    theirs, ours = expected > 0.3, got > 0.3
    return float((theirs & ours).sum() / (theirs | ours).sum())


def _same_class(expected: Array, got: Array) -> float:
    return float(expected.argmax() == got.argmax())


def _resnet18() -> Path:
    folder = FOLDER / "resnet18_trained"
    if not (folder / "model.pdiparams").exists():
        apart(_save_resnet18, folder)
    return folder


def _save_resnet18(folder: Path) -> None:
    import paddle
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    stored = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    weights = {
        name.replace("running_mean", "_mean").replace("running_var", "_variance"): array
        for name, array in stored.items()
        if not name.endswith("num_batches_tracked")
    }
    network = paddle.vision.models.resnet18()
    if any(network.set_state_dict(weights | {"fc.weight": weights["fc.weight"].T})):
        raise SystemExit(
            "The weights of timm/resnet18.a1_in1k no longer fit paddle.vision's network."
        )
    network.eval()
    spec = paddle.static.InputSpec([None, 3, 224, 224], "float32", "x")
    paddle.jit.save(network, str(folder / "model"), [spec])


TASKS = {
    "ppocrv4_rec": Task(
        lambda: find("ppocrv4_rec"), _line, _same_text, "same text", 100, 500, 0.99, 0.4
    ),
    "ppocrv4_det": Task(
        lambda: find("ppocrv4_det"), _page, _overlap, "IoU of the map", 48, 24, 0.985, 0.45
    ),
    "resnet18": Task(_resnet18, _crop, _same_class, "same class", 100, 400, 0.97, 0.3),
}
