// Running totals, for any way of combining that is associative.
#pragma once

#include "core/layout.h"

namespace p2o {

using Combining = std::function<Values(const Values& earlier, const Values& later)>;

// Entry i of the result combines entries 0 to i of `items`, which have one shape. It takes log2(n)
// steps, in a Loop if the length n is unknown.
Values Scan(const Values& items, int64_t axis, const Combining& combine);

Value Reversed(const Value& x, int64_t axis);

}  // namespace p2o
