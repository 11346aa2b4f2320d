"""Find a model's program and weights from whatever path the user has."""

from __future__ import annotations

from pathlib import Path

from p2o_ext.errors import ExportError


def find_program(given: Path) -> tuple[Path, list[str]]:
    """The program file that a folder, prefix or file stands for, and notes on the choice."""
    if given.is_dir():
        candidates = [given / "model.json", given / "model.pdmodel"]
    else:
        candidates = [given, Path(f"{given}.json"), Path(f"{given}.pdmodel")]
    for path in candidates:
        if path.is_file():
            return path, []
    raise ExportError(f"{given} holds no Paddle model.")


def is_legacy(program: Path) -> bool:
    return program.suffix != ".json"


def stem(program: Path) -> str:
    return program.stem


def find_weights(program: Path, names: list[str]) -> Path | dict[str, Path]:
    return program.with_suffix(".pdiparams")
