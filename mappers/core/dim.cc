#include "core/dim.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/layout.h"

namespace p2o {
namespace {

// Sizes come from the model file, so they may be anything.
void RequireFits(bool fits) { Require(fits, "a size overflows 64 bits"); }

int64_t CheckedSum(int64_t a, int64_t b) {
  RequireFits(b >= 0 ? a <= INT64_MAX - b : a >= INT64_MIN - b);
  return a + b;
}

int64_t CheckedDifference(int64_t a, int64_t b) {
  RequireFits(b >= 0 ? a >= INT64_MIN + b : a <= INT64_MAX + b);
  return a - b;
}

int64_t CheckedProduct(int64_t a, int64_t b) {
  if (a > 0 && b != 0) RequireFits(b > 0 ? a <= INT64_MAX / b : b >= INT64_MIN / a);
  if (a < 0 && b != 0) RequireFits(b > 0 ? a >= INT64_MIN / b : a >= INT64_MAX / b);
  return a * b;
}

Dim AtRunTime(Value (*op)(const Value&, const Operand&), const Dim& a, const Dim& b) {
  Graph& g = a.known() ? *b.graph() : *a.graph();
  return Dim(op(a.Tensor(g), b.Tensor(g)));
}

Dim AtRunTime(const char* type, const Dim& a, const Dim& b) {
  Graph& g = a.known() ? *b.graph() : *a.graph();
  return Dim(g.Op(type, {a.Tensor(g), b.Tensor(g)}));
}

}  // namespace

Dim::Dim(const Value& tensor) {
  const Value wide = Cast(tensor, DType::kInt64);
  if (const auto numbers = wide.KnownInts()) {
    Require(numbers->size() == 1, "expected one number, not " + std::to_string(numbers->size()));
    number_ = numbers->front();
  } else {
    tensor_ = Reshape(wide, {1});
  }
}

int64_t Dim::number() const {
  Require(known(), "a size or index that ONNX needs at export time is computed at run time");
  return number_;
}

Value Dim::Tensor(Graph& g) const { return known() ? g.Int64s({number_}) : tensor_; }

Value Dim::Scalar(Graph& g, DType dtype) const {
  return known() ? g.Constant(dtype, {}, Ints{number_}) : Cast(Squeeze(tensor_, {0}), dtype);
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) return CheckedSum(a.number(), b.number());
  return a.Is(0) ? b : b.Is(0) ? a : AtRunTime("Add", a, b);
}

Dim operator-(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) return CheckedDifference(a.number(), b.number());
  return b.Is(0) ? a : AtRunTime("Sub", a, b);
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) return CheckedProduct(a.number(), b.number());
  if (a.Is(0) || b.Is(0)) return 0;
  return a.Is(1) ? b : b.Is(1) ? a : AtRunTime("Mul", a, b);
}

Dim operator/(const Dim& a, const Dim& b) {
  Require(!b.Is(0), "a size is divided by zero");
  if (b.Is(-1)) return 0 - a;
  if (a.known() && b.known()) return a.number() / b.number();
  return b.Is(1) ? a : AtRunTime("Div", a, b);
}

Dim operator%(const Dim& a, const Dim& b) { return a - a / b * b; }

Dim CeilDiv(const Dim& a, const Dim& b) { return (a + (b - 1)) / b; }

Dim Min(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) return std::min(a.number(), b.number());
  return AtRunTime(Minimum, a, b);
}

Dim Max(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) return std::max(a.number(), b.number());
  return AtRunTime(Maximum, a, b);
}

Dim Product(const Dims& dims) {
  Dim product = 1;
  for (const Dim& dim : dims) product = product * dim;
  return product;
}

Dims ToDims(const Ints& numbers) { return Dims(numbers.begin(), numbers.end()); }

Dims ToDims(const Value& tensor) {
  const Value wide = Cast(tensor, DType::kInt64);
  if (const auto numbers = wide.KnownInts()) return ToDims(*numbers);
  if (wide.rank() == 0) return {Dim(wide)};
  Graph& g = wide.graph();
  const int64_t count = wide.FixedSize(0, "the length of a list of sizes");
  if (count == 1) return {Dim(wide)};
  Dims dims;
  for (int64_t i = 0; i < count; ++i) dims.emplace_back(Gather(wide, g.Int64s({i})));
  return dims;
}

std::optional<Ints> KnownInts(const Dims& dims) {
  Ints numbers;
  for (const Dim& dim : dims) {
    if (!dim.known()) return std::nullopt;
    numbers.push_back(dim.number());
  }
  return numbers;
}

Value ToTensor(Graph& g, const Dims& dims) {
  if (const auto numbers = KnownInts(dims)) return g.Int64s(*numbers);
  Values parts;
  for (const Dim& dim : dims) parts.push_back(dim.Tensor(g));
  return Concat(parts, 0);
}

Dims Part(const Dims& dims, int64_t begin, int64_t end) {
  const auto count = static_cast<int64_t>(dims.size());
  const auto place = [&](int64_t i) {
    return std::clamp<int64_t>(i < 0 ? i + count : i, 0, count);
  };
  return Dims(dims.begin() + place(begin), dims.begin() + std::max(place(begin), place(end)));
}

Dims Join(const std::vector<Dims>& parts) {
  Dims all;
  for (const Dims& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

}  // namespace p2o
