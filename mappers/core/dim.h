// One integer, usually a size: a number when it is known, shape arithmetic when it is not.
#pragma once

#include "core/value.h"

namespace p2o {

class Dim {
 public:
  Dim(int64_t number) : number_(number) {}
  // From a tensor of one element.
  explicit Dim(const Value& tensor);

  bool known() const { return !tensor_; }
  bool Is(int64_t number) const { return known() && number_ == number; }
  int64_t number() const;
  // As an int64 tensor of shape [1].
  Value Tensor(Graph& g) const;
  // As a 0-D tensor.
  Value Scalar(Graph& g, DType dtype = DType::kInt64) const;
  // The graph that computes this size, or null if it is known.
  Graph* graph() const { return known() ? nullptr : &tensor_.graph(); }

 private:
  int64_t number_ = 0;
  Value tensor_;
};

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
Dim operator/(const Dim& a, const Dim& b);  // Rounds toward zero.
Dim operator%(const Dim& a, const Dim& b);
Dim CeilDiv(const Dim& a, const Dim& b);
Dim Min(const Dim& a, const Dim& b);
Dim Max(const Dim& a, const Dim& b);
Dim Product(const Dims& dims);

Dims ToDims(const Ints& numbers);
// The elements of a 0-D or 1-D tensor whose length is known.
Dims ToDims(const Value& tensor);
std::optional<Ints> KnownInts(const Dims& dims);
// As a 1-D int64 tensor.
Value ToTensor(Graph& g, const Dims& dims);

// items[begin:end], where either may count from the back.
Dims Part(const Dims& dims, int64_t begin, int64_t end = INT64_MAX);
Dims Join(const std::vector<Dims>& parts);

}  // namespace p2o
