"""The inference.yml or infer_cfg.yml in which Paddle's toolkits describe a model's use."""

from __future__ import annotations

from pathlib import Path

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
