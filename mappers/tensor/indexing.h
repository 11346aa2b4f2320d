// Reading by index as Paddle does: negative indices count from the back at every opset.
#pragma once

#include "core/layout.h"

namespace p2o {

// As int64, and counted from the front of an axis of `size`.
Value FromFront(const Value& indices, const Dim& size);
// Gather.
Value Take(const Value& x, const Value& indices, int64_t axis);
// One entry of an axis, without that axis.
Value TakeOne(const Value& x, const Dim& index, int64_t axis);

// A 1-D tensor laid along one axis of a tensor of `rank`, ready to broadcast.
Value AlongAxis(const Value& vector, int64_t axis, int64_t rank);
// The entries of the last axis, whose size must be known.
Values Columns(const Value& x);
// The row-major positions of `coordinates`, which broadcast and index the leading axes of `x`.
Value FlatPositions(const Value& x, const Values& coordinates);
// Likewise for `indices` on one axis, with each index's own coordinates on the other axes.
Value FlatPositionsAlong(const Value& x, const Value& indices, int64_t axis);

// The coordinates of the elements that are not zero, as [rank, count].
Value NonZero(const Value& x);

}  // namespace p2o
