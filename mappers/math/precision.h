// Moving to a wider dtype around maths that is not safe, or not defined, at every width.
#pragma once

#include <limits>

#include "core/arithmetic.h"

namespace p2o {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Limits for the support table. ONNX's Max, Min, Relu and Clip leave NaN to the runtime.
constexpr char kNanMayBeLost[] = "a NaN may not pass through as in Paddle";
constexpr char kOnlyFinite[] = "an infinity or a NaN may give another result than in Paddle";

inline bool IsDouble(const Value& x) { return x.dtype() == DType::kFloat64; }

// Half-precision floats as float32, in which Paddle accumulates them. Other dtypes stay.
inline Value Widened(const Value& x) {
  return IsFloat(x.dtype()) && !IsDouble(x) ? Cast(x, DType::kFloat32) : x;
}

// Bools and short integers as int32, the narrowest that ONNX computes with at every opset.
inline Value AsNumber(const Value& x) {
  return IsFloat(x.dtype()) || x.dtype() == DType::kInt64 ? x : Cast(x, DType::kInt32);
}

}  // namespace p2o
