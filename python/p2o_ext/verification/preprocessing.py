"""Find the image size for which a toolkit's inference.yml or infer_cfg.yml prepares inputs."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from p2o_ext.read.config import LARGEST_FILE, NAMES

_FILES = (*NAMES, "deploy.yaml")
_SIZE_KEYS = ("image_shape", "target_size", "size", "resize_long", "resize_short", "limit_side_len")


def configured_image_size(folder: Path) -> tuple[int, int] | None:
    """(height, width). The file is only a hint, so one that cannot be read is passed over."""
    import yaml  # An export without `verify` need not wait for it.

    for file in (folder / name for name in _FILES):
        try:
            if file.stat().st_size > LARGEST_FILE:
                continue
            size = _size_after(_steps(yaml.safe_load(file.read_bytes())))
        except (OSError, ValueError, RecursionError, yaml.YAMLError):
            continue
        if size:
            return size
    return None


def _steps(config: Any) -> Iterator[dict[str, Any]]:
    """The settings of each step. Each toolkit has its own layout."""
    for keys in (("Preprocess",), ("PreProcess", "transform_ops"), ("Deploy", "transforms")):
        steps = config
        for key in keys:
            steps = steps.get(key) if isinstance(steps, dict) else None
        for step in steps if isinstance(steps, list) else ():
            if isinstance(step, dict):
                yield from (x for x in (step, *step.values()) if isinstance(x, dict))


def _size_after(steps: Iterator[dict[str, Any]]) -> tuple[int, int] | None:
    size = None
    for step in steps:
        named = [step.get("input_h"), step.get("input_w")], *map(step.get, _SIZE_KEYS)
        size = next(filter(None, map(_as_size, named)), size)
        stride = step.get("stride", 0)
        if size and _is_size(stride):
            size = size[0] + -size[0] % stride, size[1] + -size[1] % stride
    return size


def _as_size(entry: Any) -> tuple[int, int] | None:
    sides = entry[-2:] if isinstance(entry, list) else [entry, entry]
    return (sides[0], sides[1]) if len(sides) == 2 and all(map(_is_size, sides)) else None


def _is_size(number: Any) -> bool:
    return type(number) is int and number > 0
