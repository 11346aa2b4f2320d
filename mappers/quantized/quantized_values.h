// Paddle's quantisation is symmetric: a scale is the magnitude that the highest quantized value
// stands for. Between its ops, quantized values are whole numbers in a float tensor.
#pragma once

#include "core/mapper.h"

namespace p2o {

constexpr int64_t kWholeTensor = -1;

// One scale for the whole of `x`, or one for each index of `axis`, shaped to broadcast against it.
Value ScalesAgainst(const Value& scales, const Value& x, int64_t axis);

// The highest quantized value that `bits` hold.
double HighestValue(int64_t bits);

struct Rounding {
  double highest;
  // Paddle's round_type 0, which also has the quantized value -highest - 1. Type 1 takes halves
  // away from 0.
  bool to_even;
};

Value Quantized(const Value& x, const Value& scales, const Rounding& rounding);

// quantized * scales / highest, in the dtype of the scales. A constant is stored as int8 if it
// fits.
Value Dequantized(const Value& quantized, const Value& scales, double highest, int64_t axis);

}  // namespace p2o
