// Ops that make or rearrange tensors, spelled for the target opset. Sizes may be known or not, and
// axes may count from the back.
#pragma once

#include "core/arithmetic.h"

namespace p2o {

// One size may be -1. ONNX reads a size that is 0 at run time as "the input's size on this axis",
// so with several unknown sizes an empty tensor must keep its empty axis in place.
Value Reshape(const Value& x, const Dims& dims);
Value Transpose(const Value& x, const Ints& order);
Value MoveAxis(const Value& x, int64_t from, int64_t to);
Value Squeeze(const Value& x, const Ints& axes);
Value Unsqueeze(const Value& x, const Ints& axes);  // The axes are those of the result.
Value Concat(const Values& parts, int64_t axis);
Value Stack(const Values& parts, int64_t axis);
Values Split(const Value& x, int64_t axis, const Dims& sizes);
Values SplitEvenly(const Value& x, int64_t axis, int64_t count);
// x[begin:end:step] on one axis, as in Python.
Value Slice(const Value& x, int64_t axis, const Dim& begin, const Dim& end, const Dim& step = 1);
Value Gather(const Value& x, const Value& indices, int64_t axis = 0);
// Adds `before` and `after` elements on each axis.
Value Pad(const Value& x, const Dims& before, const Dims& after, double fill = 0);
Value Tile(const Value& x, const Dims& repeats);

// Broadcasts `x` and `dims` against each other.
Value Expand(const Value& x, const Dims& dims);
Values BroadcastTogether(const Values& values);
Value Full(Graph& g, const Dims& dims, DType dtype, double fill);
// 0, 1 ... count - 1.
Value Iota(Graph& g, const Dim& count, DType dtype = DType::kInt64);

}  // namespace p2o
