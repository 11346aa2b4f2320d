"""The ways in which a runtime departs from ONNX, and for which the graph takes another route.

A profile lists those of its runtime, and a mapper asks `g.HasFault(name)`.
"""

FAULTS = {
    "integer_reciprocal": "It rewrites (1 / b) * c as c / b, even for integers.",
    "far_grid": "GridSample reads pixels for huge, infinite and NaN coordinates.",
    "racing_scatter": "ScatterND shares its updates among threads, which race on a repeated index.",
    "integers_as_doubles": "Its reductions take integers through doubles, and so round past 2^53.",
    "vector_matmul": "Its fusions of MatMul go wrong if an operand is a vector.",
    "empty_mean": "ReduceMean of no elements is 0, not NaN.",
    "float32_layer_norm": "It fuses a float64 layer norm, and then computes it in float32.",
    "open_backward_end": "A backward Slice reads the largest integers as an open end.",
    "empty_sequence_state": "A recurrent layer zeroes the state of a sequence of length 0.",
    "empty_constants": "It reads an empty initializer as a scalar.",
    "listed_iteration": "A Loop's iteration number has shape [1].",
    "far_slice_start": "Slice does not clamp a start that lies before its axis.",
    "integers_as_floats": "It keeps integers as floats, so neither Cast nor Div truncates.",
    "column_vectors": "It takes a 1-D tensor for a column when it broadcasts.",
    "shared_constants": "Two MatMuls cannot read the same constant.",
    # No graph avoids these, or only at a high price, so cautions.py warns of them.
    "narrow_numbers": "It computes in 32 bits, and takes some integers through float32.",
    "half_precision": "It computes in float16.",
    "nan_blind": "The op does not treat NaN or infinities as IEEE 754 says.",
    "empty_blind": "The op fails or errs on a tensor that is empty at run time.",
    "rounded_remainder": "Mod of floats goes through a rounded quotient.",
    "fixed_inputs": "It needs inputs whose sizes are fixed.",
    "unstable_top_k": "TopK puts equal elements in any order.",
    "negative_indices": "It does not count a negative index from the back.",
    "cast_to_bool": "A Cast to bool gives other numbers than 0 and 1.",
    "inexact_division": "It divides by multiplying with the reciprocal.",
    "fused_products": "It computes a * b + c with one rounding.",
    "sizes_from_inputs": "A size may depend on the data only if a kernel like TopK makes it.",
    "no_scatter_reduction": "Its scatters cannot add or multiply, or do it wrongly.",
    "nan_order": "Greater and Less may be true of NaN.",
    "empty_split": "An empty output of Split crashes it.",
    "data_dependent_shapes": "No shape may depend on the contents of the inputs.",
    "slow_data_dependent_shapes": "It waits for the device wherever a shape depends on the data.",
    "varying_loop_shapes": "No shape may change from one trip of a Loop to the next.",
}
