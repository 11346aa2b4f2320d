"""Quantise a float model to int8, calibrated on the user's samples. See docs/int8.md."""

from __future__ import annotations

import onnx_ir as ir

from p2o_ext.errors import OptionError
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.onnx_passes.int8 import is_quantized
from p2o_ext.results import Blocker
from p2o_ext.targets.int8 import FIRST_PER_CHANNEL_OPSET, int8_form

__all__ = ["quantize_to_int8"]


def quantize_to_int8(model: ir.Model, context: PassContext) -> None:
    options, target = context.options, context.target
    if not options.int8:
        return
    if (form := int8_form(target)) is None:
        raise OptionError(
            f"{target.profile.name} cannot run an int8 ONNX model. Export without int8 (--int8), "
            "and quantise with the runtime's own tool."
        )
    if is_quantized(model):
        raise OptionError(
            "The model is quantised already. Export it without int8 (--int8), or export the float "
            "model that it was made from."
        )
    if target.opset < FIRST_PER_CHANNEL_OPSET:
        reason = "it needs a scale for each channel"
        context.blockers.append(Blocker("int8", "model", reason, FIRST_PER_CHANNEL_OPSET))
        return
    from p2o_ext.onnx_passes.quantize.quantizer import quantize

    quantize(model, context, form)
