"""The public functions: they check their arguments, and pipeline.py does the work."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Never

from p2o_ext import pipeline
from p2o_ext.diagnose.inspection import inspect_source
from p2o_ext.diagnose.lowest_opset import convert_as_asked
from p2o_ext.diagnose.messages import refusal
from p2o_ext.errors import ExportError, OptionError, internal_errors_reported, quoted
from p2o_ext.options import (
    Feed,
    Metric,
    Names,
    Options,
    PathArgument,
    Preprocess,
    Shapes,
    as_opset,
    as_path,
    check_keywords,
    option_names,
)
from p2o_ext.read import locate
from p2o_ext.read.folders import find_models
from p2o_ext.read.live import flat_spec, has_own_spec, is_live
from p2o_ext.results import Export, Inspection
from p2o_ext.source import open_source
from p2o_ext.verification import Expected, OnnxFile, Verification, verify_file
from p2o_ext.write.atomic import check_destination, default_destination
from p2o_ext.write.config_copy import configs_to_copy

Opset = int | Literal["lowest"]


def export(
    model_dir: PathArgument | Any,
    opset: Opset = 19,
    *,
    save_file: PathArgument | None = None,
    params_file: PathArgument | None = None,
    input_spec: Any = None,
    target: str | None = None,
    without: Iterable[str] = (),
    input_shapes: Shapes | None = None,
    input_names: Names | None = None,
    output_names: Names | None = None,
    fold_constants: bool = True,
    fp16: bool = False,
    clamp_inf: float | None = None,
    verify: bool | Feed = False,
    static_shapes: bool | None = None,
    cut_before: Iterable[str] = (),
    fuse: bool = True,
    metadata: Mapping[str, str] | None = None,
    copy_config: bool = False,
    preprocess: Preprocess = False,
    samples: Feed | None = None,
    int8: bool = False,
    metric: Metric | None = None,
    tolerance: float | None = None,
    **unknown: Never,
) -> Export:
    """Write an ONNX model that computes what the Paddle model computes, or raise ExportError.

    Args:
        model_dir: A model's folder, path prefix or program file; a paddle.nn.Layer; or a function.
        opset: From 7 to the newest that onnx knows, which is never raised. Or "lowest".
        save_file: By default <the model's stem>.onnx beside the model. A live model needs it.
        params_file: The weights. By default they are found beside the model.
        input_spec: A live model's arguments: example tensors or arrays, or InputSpecs.
        target: A runtime whose missing ops to avoid, such as "onnxruntime-1.24" or "mnn".
        without: ONNX op types not to emit.
        input_shapes: Such as {"image": [1, 3, 640, 640]} or {"image": ["batch", 3, "h", "w"]}.
        input_names: A list in order, or {old: new}.
        output_names: Likewise.
        fold_constants: Whether to compute at export time what does not depend on the inputs.
        fp16: Half-precision weights and layers. Inputs, outputs and coordinates stay float32.
        clamp_inf: A finite magnitude for infinite float constants.
        verify: True, or a feed: compare with Paddle before the file is put in place.
        static_shapes: Pad the results whose length depends on the data, and add their counts. By
            default, if the target needs it.
        cut_before: Paddle op types or places, whose operands become the outputs.
        fuse: Whether to merge ops into faster ones. False gives the graph op by op.
        metadata: Texts to store in the file, by key.
        copy_config: Put the model's inference.yml or infer_cfg.yml beside the result.
        preprocess: Build a toolkit's pre-processing into the graph, which then takes uint8 RGB
            pictures: True for the model's own steps, or a configuration file, or a list of steps.
        samples: Real inputs, for int8, fp16 and verify: a picture or an .npz file, a folder or a
            list of them, or an iterable of feeds.
        int8: Quantise, calibrated on the samples.
        metric: (float outputs, outputs) -> the error on one sample. Both are lists of arrays.
        tolerance: The largest mean of the metric that int8 or fp16 may cause.
        **unknown: Any other keyword is refused, with the nearest option's name.
    """
    arguments = locals()
    check_keywords(unknown)
    options = Options(**{name: arguments[name] for name in option_names()})
    if samples is not None and not (int8 or fp16 or options.verify is True or is_live(model_dir)):
        raise OptionError(
            "Nothing would use the samples. Add int8=True, fp16=True or verify=True (--int8, "
            "--fp16, --verify), or leave them out."
        )
    if is_live(model_dir) and save_file is None:
        raise OptionError("A Layer or function has no folder to save beside, so pass save_file.")
    if is_live(model_dir) and copy_config:
        raise OptionError("A Layer or function has no configuration file for copy_config.")
    with internal_errors_reported(), open_source(model_dir, options) as whole:
        path = options.save_file or default_destination(whole.saved.path)
        check_destination(path, whole.saved.files)
        configs = configs_to_copy(whole.saved.path, path) if copy_config else []
        source, options = whole.prepared(options)
        options, conversion = convert_as_asked(source, options)
        if conversion.blockers:
            raise ExportError(refusal(source, options, conversion)) from conversion.cause
        return pipeline.save(source, options, conversion, path, configs)


def inspect(model_dir: PathArgument | Any, opset: Opset = 19, **options: Any) -> Inspection:
    """What export() would do with these options, and what blocks it. Writes no model."""
    check_keywords(options)
    for name in option_names("file"):
        if name in options:
            raise OptionError(f"inspect writes no model, so it takes no {name}.")
    checked = Options(as_opset(opset), **options)
    with internal_errors_reported(), open_source(model_dir, checked) as source:
        return inspect_source(source, checked)


def verify(
    model_dir: PathArgument | Any,
    onnx_file: PathArgument,
    feed: Feed | None = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    op_libraries: Sequence[PathArgument] = (),
    runtime: str | None = None,
    expected: Expected | None = None,
) -> Verification:
    """Run Paddle and a runtime on `feed`, or on generated inputs, and compare their outputs.

    Args:
        model_dir: A saved model, or a paddle.nn.Layer or function, which is run as it is.
        onnx_file: Its export.
        feed: Arrays by input name, or an .npz file of them.
        rtol: By default it suits the file's precision and the runtime.
        atol: Likewise.
        op_libraries: The shared libraries of the model's custom ops.
        runtime: A target's name. By default the file's own target, if its package is installed.
        expected: The outputs for `feed`, or an .npz file of them, in place of running Paddle.
    """
    file, spec = OnnxFile(as_path(onnx_file, "onnx_file")), None
    if is_live(model_dir) and not has_own_spec(model_dir):
        spec = flat_spec(file.network_inputs)
    with internal_errors_reported(), open_source(model_dir, Options(input_spec=spec)) as source:
        settings: dict[str, Any] = {"rtol": rtol, "atol": atol, "op_libraries": op_libraries}
        cut = source.cut_before(file.cut_before)
        return verify_file(cut, file, feed, runtime=runtime, expected=expected, **settings)


def export_all(
    folder: PathArgument,
    opset: Opset = 19,
    *,
    save_dir: PathArgument | None = None,
    per_model: Mapping[str, Mapping[str, Any]] | None = None,
    **options: Any,
) -> dict[str, Export | ExportError]:
    """Export each model under `folder`. One that fails does not stop the rest.

    A model's name is its folder's path relative to `folder`, followed by its stem where that
    folder holds several models or is `folder` itself. It is saved as <save_dir>/<name>.onnx, or
    beside itself; with copy_config, as <save_dir>/<name>/<stem>.onnx. `options` are export()'s;
    `per_model` overrides them, and `opset`, by name.
    """
    as_opset(opset)
    root = as_path(folder, "folder")
    output_root = None if save_dir is None else as_path(save_dir, "save_dir")
    models, per_model = find_models(root), per_model or {}
    _check_options(models, options, per_model)
    results: dict[str, Export | ExportError] = {}
    written: dict[Path, str] = {}
    for name, model in models.items():
        chosen = {"opset": opset, **options, **per_model.get(name, {})}
        # The configurations of all models have the same name, so each needs a folder.
        file = f"{name}/{locate.stem(model)}" if chosen.get("copy_config") else name
        chosen.setdefault("save_file", output_root and output_root / f"{file}.onnx")
        try:
            if chosen["save_file"]:
                path = as_path(chosen["save_file"], "save_file").absolute()
                if written.setdefault(path, name) != name:
                    raise OptionError(f"{path} is the save_file of {quoted(written[path])} too.")
            results[name] = export(model, **chosen)
        except ExportError as error:
            results[name] = error
    return results


def _check_options(
    models: Mapping[str, Path], shared: Mapping[str, Any], per_model: Mapping[str, Any]
) -> None:
    for name in ("save_file", "params_file"):
        if name in shared:
            raise OptionError(f"Models cannot share a {name}. Use save_dir or per_model.")
    check_keywords(shared)
    for model, chosen in per_model.items():
        if model not in models:
            raise OptionError(
                f"per_model names {quoted(model)}, which is no model here. "
                f"Choose from {', '.join(map(quoted, models))}."
            )
        check_keywords(chosen)
