"""Workarounds for the quirks of runtimes, node by node. targets/quirks.py describes each quirk."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.value import Value
from p2o_ext.legalize.workarounds import (
    arithmetic,
    indexing,
    integers,
    layers,
    npu_compiler,
    reductions,
    top_k,
)

#: Returns None for a node that the quirk does not touch.
Workaround = Callable[[Emitter, NodeSpec], Sequence[Value] | None]


_INDEXING = "Gather GatherElements GatherND ScatterElements ScatterND"
_ORDERING = "Greater GreaterOrEqual Less LessOrEqual"
_BROADCASTING = f"Add Div Equal Max Min Mod Mul Pow Sub Where {_ORDERING}"
#: An op type -> each quirk that can touch it, with its workaround.
WORKAROUNDS: dict[str, list[tuple[str, Workaround]]] = {}
for _quirk, _op_types, _workaround in (
    ("integer_reciprocal", "Div", arithmetic.negated_division),
    ("negative_indices", _INDEXING, indexing.indices_from_front),
    ("far_slice_start", "Slice", indexing.starts_within),
    ("integers_as_floats", "Cast Div", arithmetic.truncated),
    ("bool_constants", "Where", arithmetic.condition_from_numbers),
    ("column_vectors", _BROADCASTING, arithmetic.at_one_rank),
    ("float64_broadcast", _BROADCASTING, arithmetic.float64_at_one_shape),
    ("float64_fusions", "MatMul Sigmoid", arithmetic.float64_unfused),
    ("stale_broadcast", "MatMul", arithmetic.product_of_equal_batches),
    ("lone_axis", "ReduceMean ReduceSum", reductions.of_two_axes),
    ("empty_reduction", reductions.OP_TYPES, reductions.with_neutral_element),
    ("empty_reduction", "ReduceMean", reductions.mean_by_sum),
    ("stale_if_empty", "ReduceMax ReduceMin", reductions.with_neutral_element),
    ("empty_total", "ReduceProd ReduceSum", reductions.total_with_neutral_element),
    ("empty_total", "ReduceMean", reductions.total_mean_by_sum),
    ("stale_if_empty", "Unique", reductions.no_longer_than_input),
    ("rounded_integers", integers.OP_TYPES, integers.exactly),
    ("rounded_remainder", "Mod", arithmetic.exact_remainder),
    ("frozen_divisor", "Div", arithmetic.product_with_reciprocal),
    ("broadcast_as_integers", _ORDERING, arithmetic.floats_at_one_shape),
    ("log_of_zero", "Log", arithmetic.log_down_to_zero),
    ("log_of_zero", "Pow", arithmetic.power_down_to_zero),
    ("merged_norms", "Div", arithmetic.norm_unfused),
    ("inexact_winograd", "Conv", layers.with_oblong_filter),
    ("merged_batch_norms", "Div", npu_compiler.batch_norm_unfused),
    ("trial_run_on_zeros", "Div Mod", npu_compiler.by_nonzero_divisor),
    ("small_infinity", "Where", npu_compiler.infinity_by_log),
    ("rotated_boxes", "Relu", npu_compiler.refuse_float64),
    ("repeated_terms", "Add", npu_compiler.without_repeated_term),
    ("equal_choices", "Where", npu_compiler.without_choice),
    ("single_element", "Mod Where", npu_compiler.of_two_elements),
    ("single_element", "Reshape", npu_compiler.copy_of_scalar),
    ("five_axes", _BROADCASTING, npu_compiler.in_four_axes),
    ("five_axes", "ReduceSum", npu_compiler.sum_in_four_axes),
    ("equal_slices", "Slice", npu_compiler.plain_bounds),
    ("omitted_pad_mode", "Pad", layers.pad_with_mode),
    ("column_vectors", "Gather", indexing.gather_from_column),
    ("single_row", "Gather", indexing.gather_from_volume),
    ("column_vectors", "Concat", indexing.concat_of_rows),
    ("shared_constants", "Concat GRU MatMul Pad", layers.own_constants),
    ("grid_edges", "GridSample", layers.grid_made_plain),
    ("merged_pads", "AveragePool Gather MaxPool", layers.apart_from_pad),
    ("index_matrix", "Gather", indexing.gather_by_list),
    ("merged_gathers", "Gather", indexing.gather_from_own_table),
    ("untyped_captures", "Cast", arithmetic.cast_from_declared_float),
    ("saturating_cast", "Cast", arithmetic.wrapped),
    ("no_final_state", "GRU", layers.state_from_sequence),
    ("given_zero_state", "GRU LSTM RNN", layers.without_zero_state),
    ("unbroadcast_choice", "Where", arithmetic.choice_of_one_shape),
    ("cast_to_bool", "Cast", arithmetic.comparison_with_zero),
    ("nan_order", _ORDERING, arithmetic.false_for_nan),
    ("unstable_top_k", "TopK", top_k.stable_top_k),
):
    for _op_type in _op_types.split():
        WORKAROUNDS.setdefault(_op_type, []).append((_quirk, _workaround))
