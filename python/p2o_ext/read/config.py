"""The inference.yml or infer_cfg.yml in which Paddle's toolkits describe a model's use."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from p2o_ext.options import is_text
from p2o_ext.read import locate

NAMES = ("inference.yml", "infer_cfg.yml")
LARGEST_FILE = 2**22


def config_files(program: Path) -> list[Path]:
    return [file for name in NAMES if (file := program.with_name(name)).is_file()]


def characters(program: Path) -> tuple[str | None, list[str]]:
    """A text recogniser's characters, one a line, and warnings."""
    file = program.with_name(NAMES[0])
    if not file.is_file() or not _describes(file, program):
        return None, []
    try:
        listed = _character_list(file)
    except (OSError, ValueError) as error:
        return None, [
            f"No characters were taken from {file}: {' '.join(str(error).split()):.200}. If the "
            'model recognises text, give them in metadata={"character": ...} (--metadata).'
        ]
    return "\n".join(listed) or None, []


def _describes(config: Path, program: Path) -> bool:
    return config.stem == locate.stem(program) or len(locate.models_in(program.parent)) == 1


def _character_list(file: Path) -> list[str]:
    if file.stat().st_size > LARGEST_FILE:
        raise ValueError(f"it has more than {LARGEST_FILE:,} bytes")
    if b"character_dict" not in (contents := file.read_bytes()):
        return []
    import yaml  # Other models need not wait for it.

    try:
        found = yaml.load(contents, yaml.BaseLoader)  # Which keeps 0, ~ and = as text.
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(error) from None
    for key in ("PostProcess", "character_dict"):
        found = found.get(key) if isinstance(found, dict) else None
    if not isinstance(found, list):
        return []
    if not all(map(is_text, found)) or sum(map(len, found)) > LARGEST_FILE:
        raise ValueError("its character_dict is not a list of characters")
    # Readers split the text with str.splitlines, and one line too many shifts every later label.
    if "\n".join(found).splitlines() != found:
        raise ValueError("its character_dict cannot be written one character a line")
    return found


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
