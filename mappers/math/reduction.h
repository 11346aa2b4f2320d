// What the reductions and the norms share.
#pragma once

#include "core/layout.h"

namespace p2o {

// first, first + 1 ... rank - 1.
Ints AxesFrom(int64_t first, const Value& x);
// The axes that Paddle reduces: all of them when none is given, and none of a 0-D tensor.
Ints ReducedAxes(const Value& x, const Ints& given, bool all = false);
Value PNorm(const Value& x, double order, const Ints& axes, bool keep_dims);

}  // namespace p2o
