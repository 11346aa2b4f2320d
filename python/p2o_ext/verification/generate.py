"""Make up inputs that real models accept, going by their names, shapes and readers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from p2o_ext.errors import ExportError, quoted
from p2o_ext.graph.value import Array
from p2o_ext.program import Program, TensorType, Var
from p2o_ext.results import TensorInfo
from p2o_ext.verification.paddle_side import ATTENTION

#: Sizes for free axes. Backbones halve an image up to six times, and latents are an eighth of it.
_IMAGE_SIDE, _MAP_SIDE, _LENGTH = 256, 32, 16
_MOST_ELEMENTS = 2**28
_TIMESTEP = 500


def generate_inputs(program: Program, inputs: Sequence[TensorInfo]) -> list[Array]:
    """The same for each call."""
    rng = np.random.default_rng(0)
    named_sizes: dict[str, int] = {}
    shapes = [_shape(entry, named_sizes) for entry in inputs]
    image = max((shape for shape in shapes if len(shape) == 4), key=math.prod, default=None)
    arrays: dict[Var | None, Array] = {}
    for var, name, entry, shape in zip(
        program.body.arguments, program.input_names, inputs, shapes, strict=True
    ):
        if (usual := _usual_value(name.lower(), entry.dtype, shape, image)) is not None:
            array = np.broadcast_to(usual, shape)
        elif np.dtype(entry.dtype).kind == "f":
            array = rng.standard_normal(shape, np.float32)
        else:
            limit = 256 if entry.dtype == "uint8" else _vocabulary(program, var)
            array = rng.integers(0, limit, shape)
        arrays[var] = np.asarray(array).astype(entry.dtype)
    for op in program.body.all_ops():
        if op.name == ATTENTION and len(op.operands) == 5:
            _suit_attention(op.operands, arrays, rng)
    return list(arrays.values())


def _shape(entry: TensorInfo, named_sizes: dict[str, int]) -> tuple[int, ...]:
    free = [1, *[_LENGTH] * len(entry.shape)]
    if len(entry.shape) >= 4:
        is_image = any(size in (1, 3) for size in (entry.shape[-3], entry.shape[-1]))
        free[1:] = [3, *[_IMAGE_SIDE if is_image else _MAP_SIDE] * len(entry.shape)]
    shape = tuple(
        size if isinstance(size, int) else named_sizes.setdefault(size, guess) if size else guess
        for size, guess in zip(entry.shape, free, strict=False)
    )
    if math.prod(shape) > _MOST_ELEMENTS:
        raise ExportError(f"Input {quoted(entry.name)} is too large to generate. Give a feed.")
    return shape


def _usual_value(
    name: str, dtype: str, shape: tuple[int, ...], image: tuple[int, ...] | None
) -> int | list[int] | None:
    """For the inputs to which Paddle's toolkits give a meaning."""
    if image and name in ("im_shape", "im_size", "im_info") and shape[-1:] in ((2,), (3,)):
        return [*image[2:], 1][: shape[-1]]
    if name == "scale_factor" or name.endswith(("_num", "attention_mask", "pad_mask")):
        return 1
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
