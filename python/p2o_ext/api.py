"""export, inspect and verify."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from p2o_ext.blockers import refusal
from p2o_ext.conversion import Conversion, convert
from p2o_ext.errors import ExportError, OptionError, printable
from p2o_ext.finish.clamp_inf import clamp_infinities
from p2o_ext.finish.fp16 import convert_to_fp16
from p2o_ext.finish.metadata import record_provenance
from p2o_ext.finish.serialize import Serialized
from p2o_ext.finish.write import check_destination, write
from p2o_ext.options import (
    HIGHEST_OPSET,
    LOWEST_OPSET,
    Names,
    Options,
    PathArgument,
    Shapes,
    as_path,
)
from p2o_ext.read import locate
from p2o_ext.results import Export, Inspection
from p2o_ext.source import Source, is_layer, open_source
from p2o_ext.verification import Verification, describe, verify_file

#: Arrays by input name, or an .npz file of them.
Feed = Mapping[str, ArrayLike] | PathArgument

_log = logging.getLogger("p2o_ext")


def export(
    model_dir: PathArgument | Any,
    opset: int = 19,
    *,
    save_file: PathArgument | None = None,
    params_file: PathArgument | None = None,
    input_spec: Sequence[Any] | None = None,
    target: str | None = None,
    without: Iterable[str] = (),
    input_shapes: Shapes | None = None,
    input_names: Names | None = None,
    output_names: Names | None = None,
    fold_constants: bool = True,
    fp16: bool = False,
    clamp_inf: float | None = None,
    verify: bool | Feed = False,
) -> Export:
    """Write an ONNX model that computes what the Paddle model computes, or raise ExportError.

    Args:
        model_dir: A model's folder, path prefix or program file, or a paddle.nn.Layer.
        opset: From 7 to 21. It is never raised.
        save_file: By default <the model's stem>.onnx beside the model. Required for a Layer.
        params_file: The weights. By default they are found beside the model.
        input_spec: For a Layer, as in paddle.jit.save.
        target: A runtime whose missing ops to avoid, such as "onnxruntime-1.24" or "mnn".
        without: ONNX op types not to emit.
        input_shapes: Such as {"image": [1, 3, 640, 640]} or {"image": ["batch", 3, "h", "w"]}.
        input_names: A list in order, or {old: new}.
        output_names: Likewise.
        fold_constants: Whether to compute at export time what does not depend on the inputs.
        fp16: Half-precision weights and layers. Inputs, outputs and coordinates stay float32.
        clamp_inf: A finite magnitude for infinite float constants.
        verify: True, or a feed: compare with Paddle before the file is put in place.
    """
    options = Options(
        opset,
        target,
        without,
        input_shapes,
        input_names,
        output_names,
        fold_constants,
        fp16,
        clamp_inf,
    )
    if save_file is None and is_layer(model_dir):
        raise OptionError("A Layer has no folder to save beside, so pass save_file.")
    path = None if save_file is None else as_path(save_file, "save_file")
    with open_source(model_dir, params_file, input_spec) as source:
        path = path or _default_file(source.saved.path)
        check_destination(path, source.saved.files)
        conversion = _convert(source, options)
        if conversion.blockers:
            raise ExportError(
                refusal(source.name, options, conversion.blockers)
            ) from conversion.cause
        write(_finish(conversion, options), path, lambda staged: _approve(source, staged, verify))
    warnings = tuple(map(printable, conversion.warnings))
    for warning in warnings:
        _log.warning("%s", warning)
    return Export(
        path, options.opset, conversion.inputs, conversion.outputs, conversion.ops, warnings
    )


def inspect(model_dir: PathArgument | Any, opset: int = 19, **options: Any) -> Inspection:
    """What export() would do with these options, and what blocks it. Writes no model."""
    for name in ("save_file", "verify"):
        if name in options:
            raise OptionError(f"inspect writes no model, so it takes no {name}.")
    params_file, input_spec = options.pop("params_file", None), options.pop("input_spec", None)
    checked = Options(opset, **options)
    with open_source(model_dir, params_file, input_spec) as source:
        asked = _convert(source, checked)
        lowest = _lowest_opset(source, checked, asked)
    return Inspection(asked.inputs, asked.outputs, asked.ops, asked.blockers, lowest)


def verify(
    model_dir: PathArgument,
    onnx_file: PathArgument,
    feed: Feed | None = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    op_libraries: Sequence[PathArgument] = (),
) -> Verification:
    """Run Paddle and onnxruntime on `feed`, or on generated inputs, and compare their outputs.

    The default tolerances suit the file's precision. `op_libraries` are the shared libraries of
    the model's custom ops.
    """
    file = as_path(onnx_file, "onnx_file")
    with open_source(model_dir) as source:
        settings: dict[str, Any] = {"rtol": rtol, "atol": atol, "op_libraries": op_libraries}
        return verify_file(source.saved, file, feed, scratch=source.scratch, **settings)


def _default_file(program: Path) -> Path:
    stem = locate.stem(program)
    return program.with_name(f"{'model' if stem == '__model__' else stem}.onnx")


def _convert(source: Source, options: Options) -> Conversion:
    return convert(source.saved, options, source.rules, source.scratch)


def _finish(conversion: Conversion, options: Options) -> Serialized:
    if options.clamp_inf is not None:
        clamp_infinities(conversion.model, options.clamp_inf)
    if options.fp16:
        convert_to_fp16(conversion.model)
    record_provenance(conversion.model, options)
    serialized = Serialized(conversion.model)
    serialized.check()
    return serialized


def _approve(source: Source, staged: Path, wanted: bool | Feed | None) -> None:
    if wanted is False or wanted is None:
        return
    feed = None if wanted is True else wanted
    result = verify_file(source.saved, staged, feed, scratch=source.scratch)
    if not result.ok:
        raise ExportError(
            f"{source.name} was not exported, because the ONNX model's results differ from "
            f"Paddle's.\n{describe(result)}"
        )


def _lowest_opset(source: Source, options: Options, asked: Conversion) -> int | None:
    opset = LOWEST_OPSET
    while opset <= HIGHEST_OPSET:
        try:
            attempt = (
                asked if opset == options.opset else _convert(source, replace(options, opset=opset))
            )
        except OptionError:  # The target cannot load this opset.
            opset += 1
            continue
        if not attempt.blockers:
            return opset
        needed = [blocker.lowest_opset for blocker in attempt.blockers if blocker.lowest_opset]
        if not needed and opset >= options.opset:
            break
        opset = max(needed, default=opset + 1 if not asked.blockers else options.opset)
    return None
