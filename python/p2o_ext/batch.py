"""export_all: every model under a folder."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from p2o_ext.api import export
from p2o_ext.errors import ExportError, OptionError, quoted
from p2o_ext.options import PathArgument, as_path, check_opset
from p2o_ext.read import locate
from p2o_ext.results import Export


def export_all(
    folder: PathArgument,
    opset: int = 19,
    *,
    save_dir: PathArgument | None = None,
    per_model: Mapping[str, Mapping[str, Any]] | None = None,
    **options: Any,
) -> dict[str, Export | ExportError]:
    """Export each model under `folder`. One that fails does not stop the rest.

    A model's name is its folder's path relative to `folder`, followed by its stem where that
    folder holds several models or is `folder` itself. It is saved as <save_dir>/<name>.onnx, or
    beside itself. `options` are export()'s; `per_model` overrides them, and `opset`, by name.
    """
    check_opset(opset)
    root = as_path(folder, "folder")
    output_root = None if save_dir is None else as_path(save_dir, "save_dir")
    models, per_model = _find_models(root), per_model or {}
    _check_options(models, options, per_model)
    results: dict[str, Export | ExportError] = {}
    written: dict[Path, str] = {}
    for name, model in models.items():
        save_file = output_root and output_root / f"{name}.onnx"
        chosen = {"opset": opset, "save_file": save_file, **options, **per_model.get(name, {})}
        try:
            if chosen["save_file"]:
                path = as_path(chosen["save_file"], "save_file").absolute()
                if written.setdefault(path, name) != name:
                    raise OptionError(f"{path} is the save_file of {quoted(written[path])} too.")
            results[name] = export(model, **chosen)
        except ExportError as error:
            results[name] = error
    return results


def _check_options(
    models: Mapping[str, Path], shared: Mapping[str, Any], per_model: Mapping[str, Any]
) -> None:
    for name in ("save_file", "params_file"):
        if name in shared:
            raise OptionError(f"Models cannot share a {name}. Use save_dir or per_model.")
    known = list(inspect.signature(export).parameters)[1:]
    for model, chosen in [(None, shared), *per_model.items()]:
        if model is not None and model not in models:
            raise OptionError(
                f"per_model names {quoted(model)}, which is no model here. "
                f"Choose from {', '.join(map(quoted, models))}."
            )
        if not isinstance(chosen, Mapping) or set(chosen) - set(known):
            raise OptionError(
                f"{chosen!r:.200} must map options to values. The options are {', '.join(known)}."
            )


def _find_models(root: Path) -> dict[str, Path]:
    if not root.is_dir():
        raise ExportError(f"{root} is not a folder. Pass the folder that holds the models.")
    found: dict[str, Path] = {}
    for folder in _folders(root):
        models, relative = locate.models_in(folder), folder.relative_to(root)
        for files in models:
            is_alone = len(models) == 1 and folder != root
            name = relative if is_alone else relative / locate.stem(files[0])
            if name.as_posix() in found:  # The folder det/ beside the file det.json.
                name /= locate.stem(files[0])
            # The prefix of a model that is there in both formats lets export() say which it takes.
            prefix = folder / locate.stem(files[0])
            found[name.as_posix()] = prefix if len(files) > 1 and not prefix.exists() else files[0]
    if not found:
        raise ExportError(
            f"There is no Paddle model under {root}. Unpack any archives, and save checkpoints "
            "with paddle.jit.save."
        )
    return dict(sorted(found.items()))


def _folders(root: Path) -> Iterator[Path]:
    """Follows links, as model caches have them, but not round in circles. Skips hidden folders."""
    for path, inner, _ in os.walk(root, followlinks=True):
        folder = Path(path)
        above = {parent.resolve() for parent in (folder, *folder.parents)}
        visible = (name for name in inner if not name.startswith((".", "__MACOSX")))
        inner[:] = sorted(name for name in visible if (folder / name).resolve() not in above)
        yield folder
