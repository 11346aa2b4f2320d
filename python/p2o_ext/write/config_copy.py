"""Put a model's configuration beside its export, where PaddleX and PaddleDetection look for it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from p2o_ext.errors import OptionError
from p2o_ext.read import config, locate
from p2o_ext.write.atomic import write_bytes


def configs_to_copy(program: Path, save_file: Path) -> list[Path]:
    """Those that are not in place already."""
    if not (files := config.config_files(program)):
        raise OptionError(
            f"copy_config finds no {' or '.join(config.NAMES)} in {program.parent}. Put the "
            "model's there, or leave the option out."
        )
    if save_file.name in config.NAMES:
        raise OptionError(f"copy_config would overwrite save_file {save_file}. Rename that.")
    changed = []
    for file in files:
        copy = save_file.with_name(file.name)
        if copy.is_file() and copy.read_bytes() == file.read_bytes():
            continue
        if copy.exists() and (not copy.is_file() or _has_other_model(save_file)):
            raise OptionError(
                f"copy_config would overwrite {copy}, which may be another model's. Give each "
                "model a folder of its own."
            )
        changed.append(file)
    return changed


def _has_other_model(save_file: Path) -> bool:
    exports = {file.name for file in save_file.parent.glob("*.onnx")}
    return bool(exports - {save_file.name} or locate.models_in(save_file.parent))


def copy_configs(files: Sequence[Path], folder: Path) -> None:
    for file in files:
        write_bytes(file.read_bytes(), folder / file.name)
