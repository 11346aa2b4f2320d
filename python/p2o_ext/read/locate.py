"""Find a model's program and weights from whatever path the user has."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from p2o_ext.errors import ExportError, quoted
from p2o_ext.read import sniff

#: Paddle 1's names for a program, and for the file of all its weights.
_OLD_PROGRAMS = ("__model__", "model")
_OLD_WEIGHTS = ("__params__", "__param__", "params")
_USUAL_JSON = ("model.json", "inference.json")
_MOST_LISTED = 20


def find_program(given: Path) -> tuple[Path, list[str]]:
    """The program file that a folder, prefix or file stands for, and notes on the choice."""
    if given.is_file() and given.suffix.lower() != ".pdiparams":
        if mistake := sniff.mistake_by_name(given):
            raise ExportError(f"{given} {mistake}")
        if given.name.lower() not in _OLD_WEIGHTS:
            return given, []
    models = models_in(given) if given.is_dir() else []
    if not models and given.parent.is_dir():
        wanted = given.stem if given.is_file() else given.name
        beside = models_in(given.parent)
        models = [files for files in beside if stem(files[0]) == wanted]
        models = models or [files for files in beside if stem(files[0]).lower() == wanted.lower()]
        models = models or (beside if given.is_file() else [])
    if not models:
        raise ExportError(_why_no_model(given))
    if len(models) > 1:
        raise ExportError(
            f"{models[0][0].parent} holds several models: {_listed(files[0] for files in models)}. "
            "Pass one of these files, or export them all with export_all (p2o-ext export-all)."
        )
    taken, *others = models[0]
    notes = [
        f"The model is there in both formats: took {taken.name}, not {o.name}." for o in others
    ]
    return taken, notes


def models_in(folder: Path) -> list[list[Path]]:
    """The program files of each model directly in a folder, the preferred format first."""
    files = _files(folder)
    names = {file.name.lower() for file in files}
    programs = [file for file in files if _is_program(file, names)]
    if not programs:  # A damaged program is worth more as an error than "no model here".
        programs = [file for file in files if file.name.lower() in _USUAL_JSON]
    models: dict[str, list[Path]] = {}
    for file in sorted(programs, key=lambda file: (stem(file), file.suffix.lower())):
        models.setdefault(stem(file), []).append(file)
    return list(models.values())


def _files(folder: Path) -> list[Path]:
    """Without macOS's ._ companions. A link whose target is gone stays, to be reported."""
    entries = (path for path in folder.iterdir() if not path.name.startswith("._"))
    return sorted(path for path in entries if path.is_file() or not path.exists())


def _is_program(file: Path, beside: set[str]) -> bool:
    name, suffix = file.name.lower(), file.suffix.lower()
    if suffix == ".json":
        has_weights = f"{file.stem.lower()}.pdiparams" in beside
        is_only_form = f"{file.stem.lower()}.pdmodel" not in beside
        try:
            return (has_weights and is_only_form) or sniff.is_pir(file)
        except OSError:
            return False
    return suffix == ".pdmodel" or name == "__model__" or (name == "model" and "params" in beside)


def is_legacy(program: Path) -> bool:
    return program.suffix.lower() != ".json" and not sniff.is_pir(program)


def stem(program: Path) -> str:
    return program.stem if program.suffix.lower() in (".json", ".pdmodel") else program.name


def _listed(files: Iterable[Path]) -> str:
    names = [quoted(file.name) for file in files]
    more = f" and {len(names) - _MOST_LISTED} more" * (len(names) > _MOST_LISTED)
    return ", ".join(names[:_MOST_LISTED]) + more


def _why_no_model(given: Path) -> str:
    folder = given if given.is_dir() else given.parent
    near = _files(folder) if folder.is_dir() else []
    if not given.exists():
        near = [file for file in near if file.name.lower().startswith(f"{given.name.lower()}.")]
    if any(file.suffix.lower() == ".pdiparams" for file in near):
        return (
            f"{given} has weights but no program. Put the model's .json or .pdmodel file beside "
            "its .pdiparams."
        )
    # An ONNX file may be an earlier export, so anything else explains more.
    for file in sorted(near, key=lambda file: file.suffix.lower() == ".onnx"):
        if mistake := sniff.mistake_by_name(file):
            return f"{given} holds no inference model: {file} {mistake}"
    if not given.exists():
        return f"{given} does not exist. Pass a model's folder, its file, or its path prefix."
    inner = [path for path in sorted(folder.iterdir()) if path.is_dir() and models_in(path)]
    if inner:
        return (
            f"{given} holds no model itself, but its folders {_listed(inner)} do. Pass one of "
            "them, or export them all with export_all (p2o-ext export-all)."
        )
    return (
        f"{given} holds no Paddle model: no .json program, .pdmodel or __model__. Save the model "
        "with paddle.jit.save, and pass that folder."
    )


def find_weights(program: Path, names: Sequence[str]) -> tuple[Path | dict[str, Path], list[str]]:
    """One file of all weights or a file for each, and notes on the choice."""
    files = _files(program.parent)
    combined = [file for file in files if file.suffix.lower() == ".pdiparams"]
    own = [file for file in combined if file.stem == stem(program)]
    own = own or [file for file in combined if file.stem.lower() == stem(program).lower()]
    old = [file for file in files if file.name.lower() in _OLD_WEIGHTS]
    is_old = program.name.lower() in _OLD_PROGRAMS
    if found := (old or own) if is_old else own:
        return found[0], []
    if any(file.name in names for file in files):
        return one_file_each(program.parent, names), []

    claimed = {stem(model[0]).lower() for model in models_in(program.parent)}
    spare = [file for file in combined if file.stem.lower() not in claimed]
    spare += [] if claimed.intersection(_OLD_PROGRAMS) - {stem(program).lower()} else old
    if len(spare) == 1:
        return spare[0], [f"{program.name} has no weights of its own name: took {spare[0].name}."]
    if spare:
        raise ExportError(
            f"{program} has no weights of its own name, and several others lie beside it: "
            f"{_listed(spare)}. Choose one with params_file (--params-file)."
        )
    checkpoints = [file for file in files if file.suffix.lower() == ".pdparams"]
    aside = f" ({checkpoints[0].name} is a training checkpoint)" if checkpoints else ""
    raise ExportError(
        f"The weights of {program} are missing: there is no {stem(program)}.pdiparams beside it"
        f"{aside}. Put that file there, or pass params_file (--params-file)."
    )


def one_file_each(folder: Path, names: Sequence[str]) -> dict[str, Path]:
    """A weight's name only selects among the folder's files. It never becomes a path itself."""
    by_name = {file.name: file for file in _files(folder)}
    if missing := [name for name in names if name not in by_name]:
        raise ExportError(
            f"{folder} has a file for each weight, but {len(missing)} of {len(names)} are missing, "
            f"the first being {quoted(missing[0])}. Copy the whole model again."
        )
    return {name: by_name[name] for name in names}
