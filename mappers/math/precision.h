// Moving between float widths around ops that are not safe, or have no kernel, at every width.
#pragma once

#include <limits>

#include "core/arithmetic.h"

namespace p2o {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline bool IsDouble(const Value& x) { return x.dtype() == DType::kFloat64; }

// Half-precision floats as float32, in which Paddle accumulates them. Other dtypes stay.
inline Value Widened(const Value& x) {
  return IsFloat(x.dtype()) && !IsDouble(x) ? Cast(x, DType::kFloat32) : x;
}

// For an op that onnxruntime has no float64 kernel for, and that has no exact decomposition.
inline void RefuseDouble(const Value& x) {
  Require(!IsDouble(x), "it is not converted for float64; cast its operand to float32");
}

// Bools and short integers as int32, the narrowest that ONNX computes with at every opset.
inline Value AsNumber(const Value& x) {
  return IsFloat(x.dtype()) || x.dtype() == DType::kInt64 ? x : Cast(x, DType::kInt32);
}

}  // namespace p2o
