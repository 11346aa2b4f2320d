"""Make up inputs that real models accept, going by their names, shapes and readers."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from p2o_ext.errors import ExportError
from p2o_ext.program import Program, TensorType, Var
from p2o_ext.results import TensorInfo
from p2o_ext.samples import patterns

Array = NDArray[Any]
Shape = tuple[int, ...]
Size = tuple[int, int]

ATTENTION = "ms_deformable_attn"
#: Backbones halve an image up to six times. Unequal sides show if the two are mixed up, and
#: a classifier may take only the size that it was trained on.
_IMAGE_SIZES = ((256, 320), (256, 256), (224, 224), (640, 640), (48, 320), (32, 32), (28, 28))
_EXAMPLE_IMAGE = (640, 640)
#: A latent or a feature map is an eighth of its image.
_MAP_STRIDE = 8
#: Speech models shorten their input several times over.
_LENGTHS = (16, 128)
_MOST_ELEMENTS = 2**28
_TIMESTEP = 500


class Contents(enum.Enum):
    """What the float inputs hold. Each model shows nothing for some of these."""

    NORMAL = enum.auto()
    TEXT = enum.auto()  # In pictures.
    POSITIVE = enum.auto()  # From 0 to 1, for a logarithm or a root.
    PIXELS = enum.auto()  # From 0 to 256, for a model that scales its own input.


@dataclass(frozen=True)
class Plan:
    shapes: tuple[Shape, ...]
    #: False if the batch is free, and has been set to 1.
    shows_batch_mixing: bool

    @property
    def contents(self) -> list[Contents]:
        """The most natural first. A low, wide picture is most likely a line of text."""
        sizes = [
            [x[axis] for axis in patterns.image_axes(x)] for x in self.shapes if _is_picture(x)
        ]
        if any(height <= min(patterns.LINE_HEIGHT, width / 3) for height, width in sizes):
            return sorted(Contents, key=lambda contents: contents is not Contents.TEXT)
        return [contents for contents in Contents if sizes or contents is not Contents.TEXT]


class InputGenerator:
    def __init__(
        self, program: Program, inputs: Sequence[TensorInfo], names: Sequence[str] | None = None
    ) -> None:
        """`names` are Paddle's for the `inputs`, where these are not the program's, one for one."""
        self._program, self.inputs = program, inputs
        self._names = program.input_names if names is None else names
        arguments = dict(zip(program.input_names, program.body.arguments, strict=True))
        #: None for a picture that the program takes only after pre-processing.
        self._vars = [
            var if (var := arguments.get(name)) and not _is_raw_picture(var, entry) else None
            for name, entry in zip(self._names, inputs, strict=True)
        ]

    def plans(self, image: Size | None) -> Iterator[Plan]:
        """Shapes to try, the most telling first. `image` is the size that is expected."""
        tried: set[tuple[Shape, ...]] = set()
        sizes = [image, *_IMAGE_SIZES] if image else _IMAGE_SIZES
        guesses = [(size, _LENGTHS[0]) for size in sizes] + [(sizes[0], n) for n in _LENGTHS[1:]]
        for size, length in guesses:
            for batch in (2, 1):
                plain = self.shapes(batch, size, length)
                for shapes in (plain, self._masking_cache(plain)):
                    if shapes not in tried and all(math.prod(x) <= _MOST_ELEMENTS for x in shapes):
                        tried.add(shapes)
                        yield Plan(shapes, plain == self.shapes(2, size, length))
        if not tried:
            raise ExportError("The model's inputs are too large to generate. Give samples.")

    def _masking_cache(self, shapes: tuple[Shape, ...]) -> tuple[Shape, ...]:
        """A decoder's attention mask covers its cache of keys as well as the new tokens."""
        cached = (
            size
            for entry, shape in zip(self.inputs, shapes, strict=True)
            for declared, size in zip(entry.shape[1:], shape[1:], strict=True)
            if len(shape) == 4 and not isinstance(declared, int)
        )
        past = next(cached, 0)
        return tuple(
            (shape[0], shape[1] + past)
            if name.endswith("mask") and len(shape) == 2 and not isinstance(entry.shape[1], int)
            else shape
            for name, entry, shape in zip(self._names, self.inputs, shapes, strict=True)
        )

    def shapes(
        self, batch: int, image: Size = _IMAGE_SIZES[0], length: int = _LENGTHS[0]
    ) -> tuple[Shape, ...]:
        named: dict[str, int] = {}
        shapes = []
        for var, entry in zip(self._vars, self.inputs, strict=True):
            rank = len(entry.shape)
            guesses = [batch, *[length] * (rank - 1)][:rank]
            if rank == 1 and all(len(other.shape) <= 1 for other in self.inputs):
                guesses = [length]
            elif rank >= 4:
                channels = entry.shape[-1 if patterns.has_channels_last(entry.shape) else -3]
                is_map = isinstance(channels, int) and channels not in (1, 3)
                sides = [max(side // _MAP_STRIDE, 1) if is_map else side for side in image]
                guesses[1:] = [3] * (rank - 1)
                for axis, side in zip(patterns.image_axes(entry.shape), sides, strict=True):
                    guesses[axis] = side
            for axis, size in _sizes_that_weights_fix(self._program, var).items() if var else ():
                guesses[axis] = size
            shape = [
                size if isinstance(size, int) else named.setdefault(size, guess) if size else guess
                for size, guess in zip(entry.shape, guesses, strict=True)
            ]
            shapes.append(tuple(shape))
        return tuple(shapes)

    def arrays(
        self,
        shapes: Sequence[Shape],
        contents: Contents = Contents.NORMAL,
        given: Mapping[int, Array] | None = None,
    ) -> list[Array]:
        """The same for each call. The inputs `given`, by position, are taken as they are."""
        rng, given = np.random.default_rng(0), given or {}
        shapes = [given[i].shape if i in given else shape for i, shape in enumerate(shapes)]
        arrays = []
        for var, name, entry, shape in zip(
            self._vars, self._names, self.inputs, shapes, strict=True
        ):
            if (usual := _usual_value(name.lower(), entry.dtype, shape, shapes)) is not None:
                array = np.broadcast_to(usual, shape)
            elif entry.dtype == "uint8" or not entry.dtype.startswith(("int", "uint", "bool")):
                array = _numbers(rng, shape, contents, is_bytes=entry.dtype == "uint8")
            else:
                array = rng.integers(0, _vocabulary(self._program, var) if var else 2, shape)
            arrays.append(np.asarray(array).astype(entry.dtype))
        by_var = dict(zip(self._vars, arrays, strict=True))
        for op in self._program.body.all_ops():
            if op.name == ATTENTION and len(op.operands) == 5:
                _suit_attention(op.operands, by_var, rng)
        return [given.get(i, array) for i, array in enumerate(arrays)]


def example_shapes(
    program: Program, inputs: Sequence[TensorInfo], image: Size | None
) -> dict[str, Shape]:
    """Plausible sizes for all the inputs, by name. Empty if none has an open size."""
    if all(isinstance(size, int) for entry in inputs for size in entry.shape):
        return {}
    # With its own pre-processing, a file has other inputs than the program.
    names = None if len(inputs) == len(program.input_names) else [x.name for x in inputs]
    shapes = InputGenerator(program, inputs, names).shapes(1, image or _EXAMPLE_IMAGE, _LENGTHS[-1])
    return {entry.name: shape for entry, shape in zip(inputs, shapes, strict=True)}


def declared_inputs(program: Program) -> list[TensorInfo]:
    return [
        TensorInfo(name, var.type.dtype.numpy().name, var.type.shape)
        for name, var in zip(program.input_names, program.body.arguments, strict=True)
        if isinstance(var.type, TensorType)
    ]


def with_dropped_inputs(whole: Program, cut: Program, kept: Sequence[Array]) -> list[Array]:
    """Paddle runs the whole of a model that has been cut, and so needs all its inputs."""
    arrays = dict(zip(cut.body.arguments, kept, strict=True))
    given = {i: arrays[var] for i, var in enumerate(whole.body.arguments) if var in arrays}
    if len(given) == len(whole.body.arguments):
        return list(given.values())
    generator = InputGenerator(whole, declared_inputs(whole))
    batch = next((len(array) for array in kept if array.ndim), 1)
    return generator.arrays(generator.shapes(batch), given=given)


def _is_raw_picture(var: Var, entry: TensorInfo) -> bool:
    own = var.type.dtype.numpy().name if isinstance(var.type, TensorType) else ""
    return entry.dtype == "uint8" != own


def _is_picture(shape: Shape) -> bool:
    return len(shape) >= 4 and all(shape) and (shape[-1] in (1, 3) or shape[-3] in (1, 3))


def _numbers(rng: np.random.Generator, shape: Shape, contents: Contents, is_bytes: bool) -> Array:
    if contents is Contents.TEXT and _is_picture(shape):
        text = patterns.printed_text(rng, shape)
        return np.asarray((text * 127.5 + 127.5).clip(0, 255)) if is_bytes else text
    noise = patterns.smooth_noise(rng, shape) if len(shape) >= 4 else rng.standard_normal(shape)
    if is_bytes or contents in (Contents.POSITIVE, Contents.PIXELS):
        top = 256 if is_bytes or contents is Contents.PIXELS else 1
        return np.asarray(top / (1 + np.exp(-noise)))
    return noise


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
    if starts in arrays and arrays[starts].size == levels:
        arrays[starts][...] = np.cumsum([0, *areas[:-1]])
