"""Every stage of an export, in order. The way is one-way, and only `lower` crosses to ONNX."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path

from p2o_ext.collector import collector_paused
from p2o_ext.errors import printable
from p2o_ext.lower.conversion import Conversion, lower
from p2o_ext.onnx_passes.check_integers import check_integers
from p2o_ext.onnx_passes.check_target import check_target
from p2o_ext.onnx_passes.clamp_inf import clamp_infinities
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.onnx_passes.fp16 import convert_to_fp16
from p2o_ext.onnx_passes.int8 import arrange_int8
from p2o_ext.onnx_passes.quantize import quantize_to_int8
from p2o_ext.onnx_passes.runtime_warnings import warn_of_runtime
from p2o_ext.options import Options
from p2o_ext.paddle_passes.fold_affine import batch_norm_to_affine, fold_affine
from p2o_ext.paddle_passes.fusion.attention import fuse_attention
from p2o_ext.paddle_passes.fusion.deformable_attention import fuse_deformable_attention
from p2o_ext.paddle_passes.fusion.formulas import fuse_formulas
from p2o_ext.paddle_passes.fusion.rotary_embedding import fuse_rotary_embedding
from p2o_ext.paddle_passes.idle_ops import bypass_idle_ops
from p2o_ext.paddle_passes.infer_types import infer_types
from p2o_ext.paddle_passes.rewriter import ProgramRewriter
from p2o_ext.paddle_passes.tuned import tune_for_cpu
from p2o_ext.preprocess.feeds import model_feeds
from p2o_ext.results import Export
from p2o_ext.samples import open_samples
from p2o_ext.source import ModelSource
from p2o_ext.targets import resolve_target
from p2o_ext.verification import approve
from p2o_ext.write.atomic import write
from p2o_ext.write.config_copy import copy_configs
from p2o_ext.write.metadata import record_provenance, record_texts
from p2o_ext.write.serialize import Serialized

PADDLE_PASSES = (
    bypass_idle_ops,
    fuse_formulas,
    fuse_deformable_attention,
    fuse_attention,
    fuse_rotary_embedding,
    fold_affine,
    batch_norm_to_affine,
    tune_for_cpu,
)
#: Each looks at the options and the target to see whether it has work.
ONNX_PASSES = (
    clamp_infinities,
    quantize_to_int8,
    arrange_int8,
    convert_to_fp16,
    check_target,
    check_integers,
    warn_of_runtime,
)


def convert(source: ModelSource, options: Options) -> Conversion:
    """From a model that has been read to a checked graph, or to what blocks it."""
    target = resolve_target(options.target, options.opset, options.without, options.static_shapes)
    options, model = source.for_kept_inputs(options), source.saved
    with collector_paused():
        if options.fuse:
            rewriter = ProgramRewriter(model, target, options, source.rules.ops)
            infer_types(rewriter)
            for paddle_pass in PADDLE_PASSES:
                paddle_pass(rewriter)
            model = rewriter.model
        lowered = lower(model, source.saved.program, target, options, source.rules, source.scratch)
    if lowered.blockers:
        return lowered
    context = PassContext(target, options, source.scratch, warnings=list(lowered.warnings))
    if options.samples is not None:
        samples, dropped = open_samples(options.samples, source.scratch), source.dropped_inputs
        context.samples = model_feeds(samples, source.saved, options, lowered.inputs, dropped)
    for onnx_pass in ONNX_PASSES:
        onnx_pass(lowered.model, context)
    blockers, warnings = tuple(context.blockers), tuple(context.warnings)
    return replace(lowered, blockers=blockers, warnings=warnings, precision=context.precision)


def save(
    source: ModelSource, options: Options, done: Conversion, path: Path, configs: list[Path]
) -> Export:
    """From a graph that nothing blocks to a file in place."""
    record_provenance(done.model, options)
    warnings = [*done.warnings, *record_texts(done.model, source.saved.path, options)]
    serialized = Serialized(done.model)
    serialized.check()
    verdict, doubts = write(serialized, path, lambda staged: approve(source, staged, options))
    copy_configs(configs, path.parent)
    shown = tuple(map(printable, [*warnings, *doubts]))
    for warning in shown:
        logging.getLogger("p2o_ext").warning("%s", warning)
    return Export(
        path, options.opset, done.inputs, done.outputs, done.ops, shown, done.precision, verdict
    )
