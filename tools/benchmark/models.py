"""Saved models with their inputs: the user's folders, or those that are built into models/."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .running import Feed, apart, load_paddle

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "models"
#: The whole models that builders.py has.
ARCHITECTURES = """ppocrv4_det ppocrv4_rec ppocr_cls dbpp crnn centernet ppyolo faster_rcnn
ppyolo_r50_head ppyoloe_s_head ttfnet_head ppliteseg""".split()


@dataclass(frozen=True)
class Model:
    """A folder with a saved model and inputs.npz. It may have expected.npz and options.json."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def program(self) -> Path:
        for name in ("model.json", "inference.json", "model.pdmodel", "inference.pdmodel"):
            if (self.folder / name).exists():
                return self.folder / name
        raise SystemExit(f"{self.folder} has no model.* or inference.* that Paddle saved.")

    @property
    def feed(self) -> Feed:
        return dict(np.load(self.folder / "inputs.npz"))

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.shape for name, array in self.feed.items()}

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of export that it needs."""
        file = self.folder / "options.json"
        return json.loads(file.read_text("utf-8")) if file.exists() else {}

    def expected(self) -> list[Any]:
        """The recorded results, or else those of Paddle's plain kernels."""
        if (file := self.folder / "expected.npz").exists():
            return list(np.load(file).values())
        return load_paddle(self.program, optimized=False)(self.feed)


def find(name: str) -> Path:
    """A folder that has inputs.npz, or else the name of a model, which is built once."""
    if Path(name, "inputs.npz").exists():
        return Path(name).resolve()
    from .builders import BUILDERS

    if name not in BUILDERS:
        raise SystemExit(
            f"{name} is not a folder with an inputs.npz. The models that can be built are "
            f"{', '.join(BUILDERS)}."
        )
    if not (FOLDER / name / "inputs.npz").exists():
        print(f"Building {name}", file=sys.stderr)
        apart(_build, name)
    return FOLDER / name


def _build(name: str) -> None:
    from .builders import BUILDERS

    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    BUILDERS[name](FOLDER / name)


def add_models(parser: argparse.ArgumentParser, default: Sequence[str] = ARCHITECTURES) -> None:
    about = f"a folder with a saved model and inputs.npz, or a name; default: {' '.join(default)}"
    parser.add_argument("models", nargs="*", metavar="MODEL", default=default, help=about)


def chosen_models(args: argparse.Namespace) -> list[Model]:
    return [Model(find(name)) for name in args.models]
