#pragma once

#include "core/arithmetic.h"

namespace p2o {

// Adding a half first would round the float just below it up to 1.
inline Value RoundHalfAwayFromZero(const Value& x) {
  const Value size = Abs(x), whole = Floor(size);
  const Value rounded = whole + Cast(Not(Less(size - whole, 0.5)), x.dtype());
  return Where(Less(x, 0), -rounded, rounded);
}

}  // namespace p2o
