"""Exact rewrites that suit the CPU kernels of onnxruntime, and cost nothing in OpenVINO's."""

from __future__ import annotations

from p2o_ext.paddle_passes.rewriter import ProgramRewriter
from p2o_ext.paddle_passes.tuned.attention_by_head import attend_head_by_head
from p2o_ext.paddle_passes.tuned.blocked_layout import affine_to_batch_norm
from p2o_ext.paddle_passes.tuned.broadcasts import factor_out_gated_input, lengthen_broadcasts
from p2o_ext.paddle_passes.tuned.layer_pairs import merge_convolutions, merge_depth_to_space
from p2o_ext.paddle_passes.tuned.separable_sampling import sample_axis_by_axis
from p2o_ext.paddle_passes.tuned.upsampling import convolve_before_upsampling

TUNED_PASSES = (
    merge_convolutions,
    convolve_before_upsampling,
    merge_depth_to_space,
    affine_to_batch_norm,
    factor_out_gated_input,
    lengthen_broadcasts,
    sample_axis_by_axis,
    attend_head_by_head,
)


def tune_for_cpu(rewriter: ProgramRewriter) -> None:
    """Not for float16, which has other kernels, nor for layers whose scales were measured."""
    if rewriter.target.tuning.tuned_passes and not (rewriter.options.fp16 or rewriter.is_quantized):
        for tuned_pass in TUNED_PASSES:
            tuned_pass(rewriter)
