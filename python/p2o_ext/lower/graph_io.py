"""The names and shapes that the exported model's inputs and outputs get."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.sizes import Size
from p2o_ext.builder.value import Value
from p2o_ext.errors import OptionError, quoted
from p2o_ext.options import Names, Options
from p2o_ext.preprocess.description import find_preprocessing
from p2o_ext.preprocess.graph import IMAGE, PictureInputs, input_types
from p2o_ext.read.model import SavedModel
from p2o_ext.results import Blocker

_VERIFY_SIZES = "Its ops may have the saved sizes built in, so verify the result at your own sizes."


@dataclass(frozen=True)
class GraphIO:
    inputs: dict[str, Value]
    #: What the program's own inputs stand for.
    arguments: list[Value]
    output_names: list[str]
    #: The symbol of each dynamic input axis -> its name in the file.
    axis_names: dict[str, str]
    warnings: list[str]
    blockers: list[Blocker]


def make_graph_io(emitter: Emitter, model: SavedModel, options: Options) -> GraphIO:
    program, pictures = model.program, None
    if options.preprocess is not False:
        pictures = PictureInputs.of(program, find_preprocessing(model.path, options.preprocess))
    types = pictures.file_inputs(program) if pictures else input_types(program)
    saved_outputs, warnings = _distinct(program.output_names, list(types))
    input_names = _renamed(list(types), options.input_names, "input")
    output_names = _renamed(saved_outputs, options.output_names, "output")
    _check_distinct(input_names, output_names)

    shapes = _shapes_by_position(options, list(types), input_names)
    symbol_of: dict[str, str] = {}
    inputs = {}
    for position, (name, saved) in enumerate(zip(input_names, types.values(), strict=True)):
        shape = _reshaped(name, saved.shape, shapes.get(position))
        warnings += _overruled(name, saved.shape, shape)
        if pictures and position == 0:
            shape = _picture_shape(name, shape)
        dims: list[Size] = []
        for axis, size in enumerate(shape):
            if not isinstance(size, int):
                size = symbol_of.setdefault(size or f"{name}_dim{axis}", emitter.symbols.new())
            dims.append(size)
        inputs[name] = Value(saved.dtype, tuple(dims))
    axis_names = {symbol: name for name, symbol in symbol_of.items()}

    values = dict(zip(types, inputs.values(), strict=True))
    blockers: list[Blocker] = []
    if pictures:
        results, blockers = pictures.emit(emitter, values[IMAGE])
        values |= results
        warnings += _other_size(pictures, results[pictures.pixels])
    arguments = [values[name] for name in program.input_names]
    return GraphIO(inputs, arguments, output_names, axis_names, warnings, blockers)


def _check_distinct(input_names: Sequence[str], output_names: Sequence[str]) -> None:
    taken: set[str] = set()
    for name in (*input_names, *output_names):
        if name in taken:
            raise OptionError(
                f"The name {quoted(name)} clashes: the inputs would be {_listed(input_names)} and "
                f"the outputs {_listed(output_names)}. Give each a name of its own."
            )
        taken.add(name)


def _picture_shape(name: str, shape: Sequence[Size | None]) -> list[Size | None]:
    if shape[3] != 3 or 0 in shape:
        raise OptionError(
            f"With preprocess, {quoted(name)} is the picture as [batch, height, width, 3], and "
            f"input_shapes gives it {_shown(shape)}. Give its size like [1, 720, 1280, 3]."
        )
    return [shape[0] or "batch", shape[1] or "height", shape[2] or "width", 3]


def _other_size(pictures: PictureInputs, pixels: Value) -> list[str]:
    saved = pictures.types[pictures.pixels].shape[1:]
    given = [size if isinstance(size, int) else None for size in (pixels.dims or ())[1:]]
    if all(old in (None, new) for old, new in zip(saved, given, strict=True)):
        return []
    return [
        f"preprocess gives the network pictures of {_shown(given)}, and the model was saved for "
        f"{_shown(saved)}. {_VERIFY_SIZES}"
    ]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names)) or "none"


def _distinct(outputs: Sequence[str], inputs: Sequence[str]) -> tuple[list[str], list[str]]:
    """A legacy model can return one variable twice, or an input, under one name. ONNX cannot."""
    names, warnings, taken = [], [], set(inputs)
    for position, saved in enumerate(outputs):
        name = saved
        while name in taken or (name != saved and name in outputs):
            name = f"{name}_{position}"
        if name != saved:
            warnings.append(f"Output {position} is named {quoted(name)}: {quoted(saved)} is taken.")
        names.append(name)
        taken.add(name)
    return names, warnings


def _renamed(saved: Sequence[str], wanted: Names | None, kind: str) -> list[str]:
    if wanted is None:
        return list(saved)
    if not isinstance(wanted, Mapping):
        if len(wanted) != len(saved):
            raise OptionError(
                f"{kind}_names lists {len(wanted)} names, and the model has {len(saved)} {kind}s: "
                f"{_listed(saved)}. List a name for each, or pass {{old: new}}."
            )
        return list(wanted)
    for old in wanted:
        if old not in saved:
            raise OptionError(
                f"{kind}_names renames {quoted(old)}, which is no {kind} of the model. "
                f"Choose from {_listed(saved)}."
            )
    return [wanted.get(name, name) for name in saved]


def _shapes_by_position(
    options: Options, saved: Sequence[str], final: Sequence[str]
) -> dict[int, Sequence[Size | None]]:
    """A shape may be given under an input's saved name or its new one. The new one wins."""
    positions = {name: i for names in (saved, final) for i, name in enumerate(names)}
    shapes: dict[int, Sequence[Size | None]] = {}
    for name, shape in (options.input_shapes or {}).items():
        if name not in positions:
            raise OptionError(
                f"input_shapes names {quoted(name)}, which is no input of the model. "
                f"Choose from {_listed(list(positions))}."
            )
        if positions[name] in shapes:
            raise OptionError(f"input_shapes gives {quoted(name)} a shape under both its names.")
        shapes[positions[name]] = shape
    return shapes


def _shown(shape: Sequence[Size | None]) -> str:
    return f"[{', '.join('any' if size is None else str(size) for size in shape)}]"


def _reshaped(
    name: str, saved: Sequence[int | None], wanted: Sequence[Size | None] | None
) -> Sequence[Size | None]:
    if wanted is None:
        return saved
    if len(saved) != len(wanted):
        raise OptionError(
            f"input_shapes gives {quoted(name)} the shape {list(wanted)}, which contradicts the "
            f"model's {_shown(saved)}. Give it {len(saved)} sizes."
        )
    return [old if new is None else new for old, new in zip(saved, wanted, strict=True)]


def _overruled(name: str, saved: Sequence[int | None], shape: Sequence[Size | None]) -> list[str]:
    """Paddle does not check an input's sizes, and published models declare wrong ones."""
    if all(old in (None, new) for old, new in zip(saved, shape, strict=True)):
        return []
    return [
        f"input_shapes gives {quoted(name)} the shape {_shown(shape)}, and the model was saved for "
        f"{_shown(saved)}. {_VERIFY_SIZES}"
    ]
