#pragma once

#include "core/layout.h"

namespace p2o {

// The first `count` elements in order, and their indices. Of equal elements the earlier one leads.
Values FirstInOrder(const Value& x, const Dim& count, int64_t axis, bool largest);
// x[..., indices[i, j, k], ...], for indices that are not negative, on `axis`.
Value TakeAlong(const Value& x, const Value& indices, int64_t axis);

}  // namespace p2o
