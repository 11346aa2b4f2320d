#include "detection/boxes.h"

namespace p2o {
namespace {

Value Element(const Value& x, int64_t position) {
  return Gather(x, x.graph().Scalar(DType::kInt64, static_cast<double>(position)), -1);
}

}  // namespace

Value ToSize(const Value& distance, Units units) {
  return units == Units::kPixels ? distance + 1 : distance;
}

Value ToDistance(const Value& size, Units units) {
  return units == Units::kPixels ? size - 1 : size;
}

std::pair<Value, Value> Halves(const Value& x) {
  const Values halves = Split(x, -1, {2, 2});
  return {halves[0], halves[1]};
}

Value Both(const Value& flags) { return And(Element(flags, 0), Element(flags, 1)); }

Centered ToCentered(const Value& boxes, Units units) {
  const auto [low, high] = Halves(boxes);
  const Value size = ToSize(high - low, units);
  return {low + size * 0.5, size};
}

Value ToCorners(const Centered& boxes, Units units) {
  const Value half = boxes.size * 0.5;
  return Concat({boxes.center - half, ToDistance(boxes.center + half, units)}, -1);
}

Value Decode(const Value& priors, const Value& shift, const Value& growth, Units units) {
  const auto [center, size] = ToCentered(priors, units);
  return ToCorners({shift * size + center, Exp(growth) * size}, units);
}

Value Area(const Value& boxes, Units units) {
  const auto [low, high] = Halves(boxes);
  const Value size = ToSize(high - low, units);
  return Where(Both(Not(Less(high, low))), Element(size, 0) * Element(size, 1), 0);
}

Value ExactShare(const Value& x, int64_t count) {
  if (!x.graph().HasQuirk("inexact_division")) return x / count;
  // The quotient's leading bits times `count` are exact. The error in the rest is too small to
  // tell.
  const Value leading = Floor(x / count * 4096) / 4096;
  return leading + (x - leading * count) / count;
}

Value CellPositions(Graph& g, const Dim& height, const Dim& width) {
  return Unsqueeze(Iota(g, width), {1}) * g.Int64s({1, 0}) +
         Unsqueeze(Iota(g, height), {1, 2}) * g.Int64s({0, 1});
}

void RequireShape(const Value& x, const std::string& name, int64_t rank, int64_t last) {
  Require(x.rank() == rank, name + " must have " + std::to_string(rank) + " axes");
  const int64_t size = x.shape().back();
  Require(last == Value::kUnknownSize || size == Value::kUnknownSize || size == last,
          "the last axis of " + name + " must have size " + std::to_string(last));
}

void RequireCounts(const Value& counts, const std::string& name) {
  Require(static_cast<bool>(counts),
          "it finds each box's image from a LoD, which ONNX tensors do not have; save the model "
          "with the op's " +
              name + " given");
}

}  // namespace p2o
