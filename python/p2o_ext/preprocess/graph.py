"""Emit the steps in front of a program, or as a model of their own."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import onnx_ir as ir

from p2o_ext._core import Unsupported
from p2o_ext.builder.assemble import assemble
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.value import Value
from p2o_ext.errors import OptionError, quoted
from p2o_ext.legalize.legalizer import Legalizer
from p2o_ext.options import Options
from p2o_ext.preprocess import OP_NAME, steps
from p2o_ext.preprocess.batch import Batch
from p2o_ext.preprocess.description import Preprocessing
from p2o_ext.program import Program, TensorType
from p2o_ext.results import Blocker
from p2o_ext.targets import resolve_target

IMAGE = "image"
#: A detector's inputs that follow from the picture's size.
_SIZE_INPUTS = ("im_shape", "scale_factor")
_USUAL_NAMES = (IMAGE, "x", "img", "images")
_SIZE_KEEPING = (steps.SwapChannels, steps.ToFloat, steps.Normalize)


@dataclass(frozen=True)
class PictureInputs:
    """The inputs of a program that the steps supply."""

    preprocessing: Preprocessing
    #: The name of the one that takes the pixels.
    pixels: str
    #: By name, in the program's order.
    types: Mapping[str, TensorType]

    @classmethod
    def of(cls, program: Program, preprocessing: Preprocessing) -> PictureInputs:
        types = input_types(program)
        pixels = _pixels_input(types)
        _check_channels(pixels, types[pixels], preprocessing.layout)
        supplied = {
            name: x
            for name, x in types.items()
            if name == pixels or (name in _SIZE_INPUTS and len(x.shape) == 2)
        }
        return cls(preprocessing, pixels, supplied)

    def file_inputs(self, program: Program) -> dict[str, TensorType]:
        """Those of a file with the steps built in: `image`, and what the steps do not supply."""
        others = {name: x for name, x in input_types(program).items() if name not in self.types}
        if IMAGE in others:
            raise OptionError(f"The model's input '{IMAGE}' is no picture. Leave out preprocess.")
        count, *rest = self.types[self.pixels].shape
        size = rest[1:] if self.preprocessing.layout == "NCHW" else rest[:2]
        if not all(isinstance(step, _SIZE_KEEPING) for step in self.preprocessing.steps):
            size = [None, None]
        return {IMAGE: TensorType(ir.DataType.UINT8, (count, *size, 3)), **others}

    def emit(self, emitter: Emitter, image: Value) -> tuple[dict[str, Value], list[Blocker]]:
        """If the target cannot do the steps, values of the right types stand in for the results."""
        outer = emitter.op_name, emitter.label
        emitter.op_name = emitter.label = OP_NAME
        try:
            with emitter.atomically():
                return self._results(emitter, image), []
        except Unsupported as error:
            blocker = Blocker(OP_NAME, IMAGE, str(error), self._lowest_opset(emitter, image))
            stand_ins = {
                name: Value(x.dtype, emitter.symbols.fill(x.shape), name)
                for name, x in self.types.items()
            }
            return stand_ins, [blocker]
        finally:
            emitter.op_name, emitter.label = outer

    def as_model(self) -> ir.Model:
        """For onnxruntime. Its outputs are those of `types`."""
        emitter = Emitter(resolve_target(None, Options.opset, ()), Legalizer())
        image = Value(ir.DataType.UINT8, emitter.symbols.fill([None, None, None, 3]))
        results = emitter.as_outputs(list(self._results(emitter, image).values()))
        return assemble(emitter, {IMAGE: image}, {f"{i}": x for i, x in enumerate(results)}, {})

    def _results(self, emitter: Emitter, image: Value) -> dict[str, Value]:
        build, batch = emitter.build, Batch.of(emitter, image)
        for step in self.preprocessing.steps:
            batch = step.apply(batch)
        results = {}
        for name, declared in self.types.items():
            if name == self.pixels:
                result = batch.pixels.value
                if self.preprocessing.layout == "NHWC":
                    result = build.move_axis(result, 1, 3)
            else:
                pair = batch.im_shape if name == "im_shape" else batch.scale_factor
                row = build.unsqueeze(pair.as_float().value, [0])
                result = build.expand(row, [batch.count.value, 2])
            results[name] = build.cast(result, declared.dtype)
        return results

    def _lowest_opset(self, emitter: Emitter, image: Value) -> int | None:
        for opset in (x for x in emitter.target.profile.opsets if x > emitter.opset):
            mark = emitter.mark()
            try:
                self._results(emitter.for_target(replace(emitter.target, opset=opset)), image)
            except Unsupported:
                continue
            finally:
                emitter.rewind(mark)
            return opset
        return None


def input_types(program: Program) -> dict[str, TensorType]:
    types = {}
    for name, var in zip(program.input_names, program.body.arguments, strict=True):
        assert isinstance(var.type, TensorType)
        types[name] = var.type
    return types


def _pixels_input(types: Mapping[str, TensorType]) -> str:
    names = [name for name, x in types.items() if len(x.shape) == 4 and x.dtype.is_floating_point()]
    if len(names) > 1:
        names = [name for name in names if name in _USUAL_NAMES]
    if len(names) != 1:
        raise OptionError(
            "The model has no one input for a picture, which is a float tensor with four axes. Its "
            f"inputs are {', '.join(map(quoted, types)) or 'none'}. Leave out preprocess, and give "
            "samples as arrays."
        )
    return names[0]


def _check_channels(name: str, declared: TensorType, layout: str) -> None:
    first, last = declared.shape[1], declared.shape[3]
    own, other = (first, last) if layout == "NCHW" else (last, first)
    if own == 3 or (own is None and other != 3):
        return
    remedy = "Only models of three channels can take pictures: give samples as arrays."
    if other == 3:
        remedy = f"{'Remove' if layout == 'NCHW' else 'Add'} the step ToCHWImage."
    shape = ", ".join(str(size or "any") for size in declared.shape)
    raise OptionError(
        f"The pre-processing gives 3 channels as {layout}, and the model's input {quoted(name)} "
        f"has the shape [{shape}]. {remedy}"
    )
