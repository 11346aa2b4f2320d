// Writing by index. An index may be negative and may repeat.
#pragma once

#include "core/layout.h"

namespace p2o {

// How an update meets the element that is there.
enum class Combine { kAssign, kAdd, kMultiply, kMax, kMin };

// x[..., indices[i, j, k], ...] <- updates[i, j, k], with the index on `axis`.
Value ScatterAlong(const Value& x, const Value& indices, const Value& updates, int64_t axis,
                   Combine combine);
// x[rows[i]] <- updates[i].
Value ScatterRows(const Value& x, const Value& rows, const Value& updates, Combine combine);
// x[coordinates] <- updates, for coordinates of one shape that index the leading axes of `x`.
Value ScatterAt(const Value& x, const Values& coordinates, const Value& updates, Combine combine);

}  // namespace p2o
