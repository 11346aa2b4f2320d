// For graphs that are right only for some run-time sizes.
#pragma once

#include "core/layout.h"

namespace p2o {

// `x`, a tensor of numbers with at least one axis, from nodes that fail in the runtime unless
// `misfit` is 0. A misfit is small and never negative. If it is known at export time and is not 0,
// the op is refused with `otherwise`.
//
// The failing node is a Reshape of too many ones. No optimiser can fold it, and `x` is multiplied
// by its result, so it stays in the graph for as long as `x` is read.
inline Value Assuming(const Value& x, const Dim& misfit, const std::string& otherwise) {
  if (misfit.Is(0)) return x;
  Require(!misfit.known(), otherwise);
  return x * Reshape(Full(x.graph(), {misfit + 1}, x.dtype(), 1), {1});
}

// The misfit of two sizes that must be equal.
inline Dim Distance(const Dim& a, const Dim& b) {
  const Dim difference = a - b;
  if (difference.known()) return Max(difference, 0 - difference);
  return Dim(Abs(difference.Tensor(*difference.graph())));
}

}  // namespace p2o
