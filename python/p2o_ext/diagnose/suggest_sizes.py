"""Find sizes to suggest for `input_shapes`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from p2o_ext.builder.inference import MISFIT
from p2o_ext.diagnose.lowest_opset import uncalibrated
from p2o_ext.options import Options, Shapes
from p2o_ext.pipeline import convert
from p2o_ext.program import TensorType
from p2o_ext.read.config import configured_image_size
from p2o_ext.results import Blocker, TensorInfo
from p2o_ext.samples.generate import example_shapes
from p2o_ext.source import ModelSource

#: A network that halves its maps and joins them again needs a multiple of one of these.
_STRIDES = (2, 4, 8, 16, 32, 64, 128)


def is_about_sizes(blocker: Blocker) -> bool:
    return blocker.reason.endswith(MISFIT) or blocker.reason.startswith("its filter takes")


def plausible_shapes(source: ModelSource, inputs: Sequence[TensorInfo]) -> Shapes:
    """Empty if no input has an open size."""
    image = configured_image_size(source.saved.path.parent)
    return example_shapes(source.saved.program, inputs, image)


def suggest_sizes(source: ModelSource, options: Options) -> list[Shapes]:
    """Each has been tried. They are the nearest multiples of the stride, or the saved sizes."""
    asked, program = options.input_shapes or {}, source.saved.program
    tried = [asked]

    def fits(shapes: Shapes) -> bool:
        if shapes in tried:
            return False
        tried.append(shapes)
        trial = convert(source, replace(uncalibrated(options), input_shapes=shapes))
        return not any(map(is_about_sizes, trial.blockers))

    def rounded(step: int, way: Callable[[float], int]) -> Shapes:
        """The batch stays, and so do the few channels of a picture."""
        return {
            name: [
                max(way(n / step), 1) * step if axis and isinstance(n, int) and n > 4 else n
                for axis, n in enumerate(shape)
            ]
            for name, shape in as_saved.items()
        }

    types = dict(zip(program.input_names, (x.type for x in program.body.arguments), strict=True))
    as_saved = dict(asked)
    for name, shape in asked.items():
        if isinstance(saved := types.get(name), TensorType) and len(saved.shape) == len(shape):
            is_last = len(shape) > 2 and saved.shape[1] == shape[-1] != shape[1]
            wanted = [shape[0], shape[-1], *shape[1:-1]] if is_last else shape
            as_saved[name] = [old or new for old, new in zip(saved.shape, wanted, strict=True)]
    if fits(as_saved):
        return [as_saved]
    for step in _STRIDES:
        if fits(up := rounded(step, math.ceil)):
            down = rounded(step, math.floor)
            return [down, up] if fits(down) else [up]
    return []
