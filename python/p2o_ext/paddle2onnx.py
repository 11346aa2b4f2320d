"""paddle2onnx 2.1.0's Python functions, with its signatures and results."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from p2o_ext import api
from p2o_ext.errors import ExportError, OptionError, internal_errors_reported
from p2o_ext.options import AtLeast, Options, PathArgument, as_path, check_opset
from p2o_ext.preprocess.feeds import Feeder
from p2o_ext.read.live import LiveLayer, import_paddle, title
from p2o_ext.read.live.arguments import leaves
from p2o_ext.results import Export
from p2o_ext.samples.generate import declared_inputs
from p2o_ext.source import open_source
from p2o_ext.verification import check_live
from p2o_ext.write.temporary import temporary_folder

__all__ = ["dygraph2onnx", "export"]

_BACKENDS = {"onnxruntime": None, "others": None, "tensorrt": "tensorrt", "rknn": "rknn"}
#: The keywords of paddle.onnx.export that are for paddle.jit.save, and those that are for export.
_SAVE_CONFIGS = (
    *("output_spec", "with_hook", "combine_params", "clip_extra", "skip_forward"),
    "input_names_after_prune",
)
_EXPORT_CONFIGS = {
    "enable_auto_update_opset": "auto_upgrade_opset",
    "enable_onnx_checker": "enable_onnx_checker",
    "enable_dist_prim_all": "dist_prim_all",
    "enable_optimization": "enable_optimize",
    "enable_verbose": "verbose",
}
#: A flag that changes nothing here -> the value that asks for nothing, and what holds instead.
NO_EFFECT: dict[str, tuple[object, str]] = {
    "enable_onnx_checker": (True, "the full checker always runs, so no invalid file is written"),
    "enable_dist_prim_all": (False, "ops are decomposed wherever the opset needs it"),
    "external_filename": (
        "",
        "above 2 GB the weights go to <save_file>.<hash>.data by themselves; copy that file along",
    ),
    "save_calibration_file": ("", "the scales of an int8 model are in the ONNX file"),
    "enable_experimental_op": (True, "no op is experimental"),
    "enable_dev_version": (True, "there is one converter"),
    "enable_paddle_fallback": (False, "use --plugin FILE.py to emit a custom-domain node"),
}

_log = logging.getLogger("p2o_ext")


def export(
    model_filename: PathArgument,
    params_filename: PathArgument | None,
    save_file: PathArgument | None = None,
    opset_version: int = 7,
    auto_upgrade_opset: bool = True,
    dist_prim_all: bool = False,
    verbose: bool = False,
    enable_onnx_checker: bool = True,
    enable_experimental_op: bool = True,
    enable_optimize: bool = True,
    custom_op_info: Mapping[str, str] | None = None,
    deploy_backend: str = "onnxruntime",
    calibration_file: str = "",
    external_file: str = "",
    export_fp16_model: bool = False,
    optimize_tool: str | None = "polygraphy",
) -> bytes | None:
    """Write the ONNX model to `save_file`, or return its bytes if there is none."""
    settings = {
        "enable_onnx_checker": enable_onnx_checker,
        "enable_dist_prim_all": dist_prim_all,
        "external_filename": external_file or "",
        "save_calibration_file": calibration_file or "",
        "enable_experimental_op": enable_experimental_op,
    }
    answer_settings(settings, custom_op_info, _log.warning)
    with temporary_folder() as scratch:
        folder = scratch / "result"  # Writing locks its folder, and `scratch` is locked already.
        result = export_from_opset(
            model_filename,
            opset_version,
            auto_upgrade_opset,
            _log.warning,
            save_file=folder / "model.onnx" if save_file is None else save_file,
            params_file=params_filename or None,
            target=target_for(deploy_backend),
            fold_constants=bool(enable_optimize) and optimize_tool not in (None, "None"),
            fp16=bool(export_fp16_model),
        )
        for entry in result.ops if verbose else ():
            print(f"{entry.op}: {entry.count} by {entry.source}, on rung {entry.rung}")
        if save_file is not None:
            return None
        if any(folder.glob("*.data")):
            raise ExportError("A model of over 2 GB cannot be returned as bytes. Pass save_file.")
        return result.path.read_bytes()


def dygraph2onnx(
    layer: Any,
    save_file: PathArgument,
    input_spec: Any = None,
    opset_version: int = 9,
    **configs: Any,
) -> None:
    """What paddle.onnx.export calls. The outputs keep the order and names of paddle.jit.save."""
    import_paddle()
    for name in sorted(configs.keys() - {*_SAVE_CONFIGS, *_EXPORT_CONFIGS}):
        _log.warning("%s has no effect: paddle2onnx has no such setting.", name)
    saving = {name: configs[name] for name in _SAVE_CONFIGS if name in configs}
    exporting = {ours: configs[name] for name, ours in _EXPORT_CONFIGS.items() if name in configs}
    path = as_path(save_file, "save_file")
    with temporary_folder() as folder:
        prefix = folder / "model"
        live = LiveLayer(layer, input_spec, prefix, title(layer), _examples(input_spec), **saving)
        with internal_errors_reported(), open_source(prefix, Options()) as source:
            live.arrange(source.saved.program)  # Of this copy only.
            inputs = declared_inputs(source.saved.program)
            source = replace(source, name=live.name.replace("the", "The", 1), layer=live)
            check_live(source, inputs, Feeder(source.saved, inputs, {}), ())
        export(prefix, None, path, opset_version, **exporting)


def _examples(input_spec: Any) -> dict[str, Any]:
    """paddle.jit.save names an input after the tensor that stands for it."""
    return {x.name: x.numpy() for _, x in leaves(input_spec) if hasattr(x, "numpy")}


def answer_settings(
    settings: Mapping[str, object],
    custom_ops: object,
    say: Callable[[str], object],
    dashes: str = "",
) -> None:
    """No setting is passed over in silence."""
    if custom_ops:
        raise OptionError(
            "A table of custom ops cannot say how an op is converted. Write a rule with "
            "p2o_ext.register_mapper; the command loads it with --plugin FILE.py."
        )
    for name, value in settings.items():
        neutral, instead = NO_EFFECT[name]
        if value != neutral:
            say(f"{dashes}{name} has no effect: {instead}.")


def target_for(backend: str) -> str | None:
    if (name := str(backend).lower()) not in _BACKENDS:
        raise OptionError(f"deploy_backend is {backend!r:.80}. Choose from {', '.join(_BACKENDS)}.")
    return _BACKENDS[name]


def export_from_opset(
    model: PathArgument, opset: int, may_raise: bool, say: Callable[[str], object], **options: Any
) -> Export:
    check_opset(opset)
    result = api.export(model, AtLeast(opset) if may_raise else opset, **options)
    if result.opset != opset:
        say(f"enable_auto_update_opset raised the opset from {opset} to {result.opset}.")
    return result
