"""Make up inputs that real models accept, going by their names, shapes and readers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError
from p2o_ext.program import Program, TensorType, Var
from p2o_ext.results import TensorInfo
from p2o_ext.source import ModelSource
from p2o_ext.verification.exchange import ATTENTION
from p2o_ext.verification.preprocessing import configured_image_size

Shape = tuple[int, ...]

#: Backbones halve an image up to six times. Unequal sides show if the two are mixed up, and
#: a classifier may take only the size that it was trained on.
_IMAGE_SIZES = ((256, 320), (256, 256), (224, 224), (640, 640), (32, 32), (28, 28))
_EXAMPLE_IMAGE = (640, 640)
#: A latent or a feature map is an eighth of its image.
_MAP_STRIDE = 8
#: Speech models shorten their input several times over.
_LENGTHS = (16, 128)
_MOST_ELEMENTS = 2**28
_TIMESTEP = 500
#: Pixels between the random points of an image's coarsest to finest detail.
_WAVELENGTHS = (64, 16, 4)


@dataclass(frozen=True)
class Plan:
    shapes: tuple[Shape, ...]
    #: False if the batch is free, and has been set to 1.
    shows_batch_mixing: bool


def plans(
    program: Program, inputs: Sequence[TensorInfo], image_size: tuple[int, int] | None
) -> Iterator[Plan]:
    """Shapes to try, the most telling first."""
    tried: set[tuple[Shape, ...]] = set()
    sizes = [image_size, *_IMAGE_SIZES] if image_size else _IMAGE_SIZES
    guesses = [(size, _LENGTHS[0]) for size in sizes] + [(sizes[0], n) for n in _LENGTHS[1:]]
    for size, length in guesses:
        for batch in (2, 1):
            shapes = _shapes(program, inputs, batch, size, length)
            if shapes not in tried and all(math.prod(x) <= _MOST_ELEMENTS for x in shapes):
                tried.add(shapes)
                yield Plan(shapes, shapes == _shapes(program, inputs, 2, size, length))
    if not tried:
        raise ExportError("The model's inputs are too large to generate. Give a feed.")


def example_shapes(source: ModelSource, inputs: Sequence[TensorInfo]) -> dict[str, Shape]:
    """Plausible sizes for all the inputs, by name. Empty if none has an open size."""
    if all(isinstance(size, int) for end in inputs for size in end.shape):
        return {}
    image = configured_image_size(source.saved.path.parent) or _EXAMPLE_IMAGE
    shapes = _shapes(source.saved.program, inputs, 1, image, _LENGTHS[-1])
    return {end.name: shape for end, shape in zip(inputs, shapes, strict=True)}


def with_dropped_inputs(source: ModelSource, kept: Sequence[Array]) -> Sequence[Array]:
    """Paddle runs the whole of a model that has been cut, and so needs all its inputs."""
    if not (whole := source.whole):
        return kept
    arrays = dict(zip(source.saved.program.body.arguments, kept, strict=True))
    fed = {i: arrays[var] for i, var in enumerate(whole.body.arguments) if var in arrays}
    ends = [
        TensorInfo(name, var.type.dtype.numpy().name, var.type.shape)
        for name, var in zip(whole.input_names, whole.body.arguments, strict=True)
        if isinstance(var.type, TensorType)
    ]
    batch = next((len(array) for array in kept if array.ndim), 1)
    return generate_inputs(
        whole, ends, _shapes(whole, ends, batch, _IMAGE_SIZES[0], _LENGTHS[0]), fed
    )


def _shapes(
    program: Program, inputs: Sequence[TensorInfo], batch: int, image: tuple[int, int], length: int
) -> tuple[Shape, ...]:
    named: dict[str, int] = {}
    shapes = []
    for var, entry in zip(program.body.arguments, inputs, strict=True):
        rank = len(entry.shape)
        guesses = [batch, *[length] * (rank - 1)][:rank]
        if rank == 1 and all(len(other.shape) <= 1 for other in inputs):
            guesses = [length]
        elif rank >= 4:
            channels = entry.shape[-1] if _has_channels_last(entry.shape) else entry.shape[-3]
            is_map = isinstance(channels, int) and channels not in (1, 3)
            sides = [max(side // _MAP_STRIDE, 1) if is_map else side for side in image]
            guesses[1:] = [3] * (rank - 1)
            for axis, side in zip(_image_axes(entry.shape), sides, strict=True):
                guesses[axis] = side
        for axis, size in _sizes_that_weights_fix(program, var).items():
            guesses[axis] = size
        shape = [
            size if isinstance(size, int) else named.setdefault(size, guess) if size else guess
            for size, guess in zip(entry.shape, guesses, strict=True)
        ]
        shapes.append(tuple(shape))
    return tuple(shapes)


def _has_channels_last(shape: Sequence[object]) -> bool:
    return shape[-1] in (1, 3) and shape[-3] not in (1, 3)


def _image_axes(shape: Sequence[object]) -> tuple[int, int]:
    return (-3, -2) if _has_channels_last(shape) else (-2, -1)


def _sizes_that_weights_fix(program: Program, var: Var) -> dict[int, int]:
    sizes = {}
    for op in var.uses:
        weight = op.operands[1] if len(op.operands) > 1 and op.operands[0] is var else None
        if not (weight in program.parameters and weight and isinstance(weight.type, TensorType)):
            continue
        shape, settings = weight.type.shape, op.attributes
        if op.name in ("conv2d", "conv3d", "depthwise_conv2d") and len(shape) > 2 and shape[1]:
            axis = -1 if str(settings.get("data_format")).endswith("C") else 1
            sizes[axis] = shape[1] * settings.get("groups", 1)
        elif op.name == "matmul" and len(shape) == 2 and not settings.get("transpose_x"):
            sizes[-1] = shape[bool(settings.get("transpose_y"))] or 1
    return sizes


def generate_inputs(
    program: Program,
    inputs: Sequence[TensorInfo],
    shapes: Sequence[Shape],
    given: Mapping[int, Array],
    positive: bool = False,
) -> list[Array]:
    """The same for each call. The inputs `given`, by position, are taken as they are."""
    rng = np.random.default_rng(0)
    shapes = [given[i].shape if i in given else shape for i, shape in enumerate(shapes)]
    arrays: dict[Var | None, Array] = {}
    for var, name, entry, shape in zip(
        program.body.arguments, program.input_names, inputs, shapes, strict=True
    ):
        is_float = np.dtype(entry.dtype).kind == "f"
        if (usual := _usual_value(name.lower(), entry.dtype, shape, shapes)) is not None:
            array = np.broadcast_to(usual, shape)
        elif is_float or entry.dtype == "uint8":
            array = _picture(rng, shape) if len(shape) >= 4 else rng.standard_normal(shape)
            if positive or not is_float:
                array = (1 if is_float else 256) / (1 + np.exp(-array))
        else:
            array = rng.integers(0, _vocabulary(program, var), shape)
        arrays[var] = np.asarray(array).astype(entry.dtype)
    for op in program.body.all_ops():
        if op.name == ATTENTION and len(op.operands) == 5:
            _suit_attention(op.operands, arrays, rng)
    return [given.get(i, array) for i, array in enumerate(arrays.values())]


def _picture(rng: np.random.Generator, shape: Shape) -> Array:
    """Smooth, as photographs are. In white noise, the least shift of a sample changes it all."""
    picture = np.zeros(shape, np.float32)
    for wavelength in _WAVELENGTHS if picture.size else ():
        axes = [axis for axis in _image_axes(shape) if shape[axis] > _WAVELENGTHS[-1]]
        coarse = list(shape)
        for axis in axes:
            coarse[axis] = shape[axis] // wavelength + 2
        layer = rng.standard_normal(coarse, np.float32)
        for axis in axes:
            below, share = np.divmod(np.arange(shape[axis]), wavelength)
            weight = (share / wavelength).astype(np.float32).reshape(-1, *[1] * (-axis - 1))
            layer = layer.take(below, axis) * (1 - weight) + layer.take(below + 1, axis) * weight
        picture += layer * (wavelength / _WAVELENGTHS[0]) ** 0.5
    return picture


def _usual_value(
    name: str, dtype: str, shape: Shape, shapes: Sequence[Shape]
) -> int | list[int] | None:
    """For the inputs to which Paddle's toolkits give a meaning."""
    largest = max(shapes, key=math.prod)
    is_size = name in ("im_shape", "im_size", "im_info") and shape[-1:] in ((2,), (3,))
    if is_size and len(largest) == 4:
        return [*largest[2:], 1][: shape[-1]]
    if name == "scale_factor" or name.endswith(("_num", "attention_mask", "pad_mask")):
        return 1
    is_length = name.endswith(("len", "lens", "length", "lengths")) and dtype.startswith("int")
    if is_length and len(largest) > 1:
        return largest[1]
    return _TIMESTEP if name.startswith("timestep") and dtype != "bool" else None


def _vocabulary(program: Program, ids: Var) -> int:
    """The rows of the smallest embedding that reads `ids`, or 2, which suits most indices."""
    derived: set[Var | None] = {ids}
    rows = []
    for op in program.body.all_ops():
        if derived.isdisjoint(op.operands[:1]):
            continue
        table = op.operands[-1]
        if op.name == "embedding" and table and isinstance(table.type, TensorType):
            rows += [size for size in table.type.shape[:1] if size]
        elif op.name in ("assign", "cast", "flatten", "reshape", "squeeze", "unsqueeze"):
            derived.update(op.results)
    return min(rows, default=2)


def _suit_attention(
    operands: Sequence[Var | None], arrays: dict[Var | None, Array], rng: np.random.Generator
) -> None:
    """The levels must cover the positions of `value`, and locations should fall on them."""
    value, sizes, starts, locations, _ = operands
    if locations in arrays:
        arrays[locations][...] = rng.uniform(-0.1, 1.1, arrays[locations].shape)
    if value not in arrays or sizes not in arrays or not arrays[sizes].size:
        return
    levels = len(arrays[sizes])
    areas = [max(arrays[value].shape[1] // 4 ** (level + 1), 1) for level in range(1, levels)]
    areas.insert(0, max(arrays[value].shape[1] - sum(areas), 1))
    heights = [max(h for h in range(1, math.isqrt(n) + 1) if n % h == 0) for n in areas]
    arrays[sizes][...] = [(h, n // h) for h, n in zip(heights, areas, strict=True)]
    if starts in arrays:
        arrays[starts] = np.cumsum([0, *areas[:-1]], dtype=arrays[starts].dtype)
