// For graphs that are right only for some run-time sizes.
#pragma once

#include "core/layout.h"

namespace p2o {

// The number 1, of shape [1], from nodes that fail in the runtime unless `misfit` is 0. A misfit is
// never negative. If it is known, the export is refused with `otherwise`.
//
// The failing node is a Reshape of too many elements, which every runtime checks and no optimiser
// can fold. It stays in the graph only if the op's result is computed from what it returns.
inline Value OneOrFail(Graph& g, const Dim& misfit, DType dtype, const std::string& otherwise) {
  Require(!misfit.known() || misfit.Is(0), otherwise);
  return Reshape(Full(g, {Min(misfit, 1) + 1}, dtype, 1), {1});
}

// `x`, which is a number tensor with at least one axis, or a failure as in OneOrFail.
inline Value Assuming(const Value& x, const Dim& misfit, const std::string& otherwise) {
  return misfit.Is(0) ? x : x * OneOrFail(x.graph(), misfit, x.dtype(), otherwise);
}

// The misfit of two sizes that must be equal.
inline Dim Distance(const Dim& a, const Dim& b) {
  const Dim difference = a - b;
  return Max(difference, 0 - difference);
}

}  // namespace p2o
