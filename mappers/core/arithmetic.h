// Element-wise ops and reductions, spelled for the target opset and for the kernels that
// onnxruntime has there.
#pragma once

#include <type_traits>

#include "core/dim.h"
#include "core/graph.h"

namespace p2o {

// A tensor, or a number or size that takes the dtype of the tensor beside it.
class Operand {
 public:
  Operand(Value value) : data_(std::move(value)) {}
  Operand(Dim dim) : data_(std::move(dim)) {}
  Operand(double number) : data_(number) {}
  template <typename T, std::enable_if_t<std::is_integral_v<T>, bool> = true>
  Operand(T number) : data_(Dim(static_cast<int64_t>(number))) {}

  Value Like(const Value& other) const;

 private:
  std::variant<Value, Dim, double> data_;
};

Value operator+(const Value& a, const Operand& b);
Value operator-(const Value& a, const Operand& b);
Value operator*(const Value& a, const Operand& b);
Value operator/(const Value& a, const Operand& b);  // Integers round toward zero.
Value operator-(double a, const Value& b);
Value operator/(double a, const Value& b);
Value operator-(const Value& x);

Value Less(const Value& a, const Operand& b);
Value Greater(const Value& a, const Operand& b);
Value LessOrEqual(const Value& a, const Operand& b);
Value GreaterOrEqual(const Value& a, const Operand& b);
Value Equal(const Value& a, const Operand& b);
Value And(const Value& a, const Value& b);
Value Or(const Value& a, const Value& b);
Value Not(const Value& x);
// Exact for infinities and NaN on the side not taken, at every opset.
Value Where(const Value& condition, const Value& then, const Operand& otherwise);

Value Cast(const Value& x, DType dtype);
Value Abs(const Value& x);
Value Sign(const Value& x);  // NaN stays NaN.
Value Relu(const Value& x);
Value Floor(const Value& x);
Value Ceil(const Value& x);
Value RoundHalfToEven(const Value& x);
Value Sqrt(const Value& x);
Value Exp(const Value& x);
Value Log(const Value& x);
Value Minimum(const Value& a, const Operand& b);
Value Maximum(const Value& a, const Operand& b);
Value Clamp(const Value& x, const Operand& low, const Operand& high);
Value MatMul(const Value& a, const Value& b);

// `type` is ReduceSum, ReduceMax or another of ONNX's reductions. No axes reduce nothing.
Value Reduce(const std::string& type, const Value& x, const Ints& axes, bool keep_dims = false);

}  // namespace p2o
