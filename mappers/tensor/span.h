// The entries of one axis that Python's start:end:step selects.
#pragma once

#include "core/layout.h"

namespace p2o {

struct Span {
  // Any of the numbers may be computed at run time, the step's sign included.
  static Span Of(const Dim& size, const Dim& start, const Dim& end, const Dim& step);

  Value Read(const Value& x, int64_t axis) const;
  // `x` with `part` in place of what Read returns.
  Value Write(const Value& x, int64_t axis, const Value& part) const;

  Dim first, count, step;
};

}  // namespace p2o
