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
    "fixed_inputs": "It needs inputs whose sizes are fixed.",
    "unstable_top_k": "TopK puts equal elements in any order.",
    "negative_indices": "It does not count a negative index from the back.",
    "cast_to_bool": "A Cast to bool gives other numbers than 0 and 1.",
    "inexact_division": "It divides by a constant by multiplying with its reciprocal.",
    "nan_order": "Greater and Less may be true of NaN.",
    "empty_split": "An empty output of Split crashes it.",
    "varying_loop_shapes": "No shape may change from one trip of a Loop to the next.",
}
