"""Find every model under a folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from p2o_ext.errors import ExportError
from p2o_ext.read import locate


def find_models(root: Path) -> dict[str, Path]:
    """By the names that export_all gives them."""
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
