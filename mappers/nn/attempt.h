// For an op that is one of ONNX's only in part, so that a whole rung would repeat the next.
#pragma once

#include "core/graph.h"

namespace p2o {

// What `emit` gives, if the target runs `type` fast and takes it here. Otherwise no value.
inline Value Attempt(Graph& g, const std::string& type, const std::function<Value()>& emit) {
  Value result;
  try {
    if (g.HasFast(type)) g.Atomically([&] { result = emit(); });
  } catch (const Unsupported&) {
    return {};
  }
  return result;
}

}  // namespace p2o
