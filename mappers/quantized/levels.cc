#include "quantized/levels.h"

#include "nn/image.h"

namespace p2o {
namespace {

// Runtimes want positive steps. This one stands in where the scale, and so every value, is 0.
constexpr double kLeastStep = 1e-20;

bool HasPairs(Graph& g) { return g.Has("QuantizeLinear") && g.Has("DequantizeLinear"); }

// What one level is worth, if the scales are float32, known, finite and not negative.
std::optional<Floats> KnownSteps(const Value& scales, double highest) {
  auto steps = scales.dtype() == DType::kFloat32 ? scales.KnownFloats() : std::nullopt;
  if (!steps) return std::nullopt;
  for (double& step : *steps) {
    step /= highest;
    if (!std::isfinite(step) || step < 0) return std::nullopt;
  }
  return steps;
}

Value Zeros(Graph& g, const Ints& shape) {
  return g.Constant(DType::kInt8, shape, Ints(shape.empty() ? 1 : shape[0], 0));
}

Value RoundedAway(const Value& x) {
  // Adding a whole half would round the float just below it up to 1.
  const double half =
      x.dtype() == DType::kFloat64 ? std::nextafter(0.5, 0.0) : std::nextafter(0.5f, 0.0f);
  return Floor(Relu(x) + half) - Floor(Relu(-x) + half);
}

// In the order of Paddle's own arithmetic, so that each weight gets the same level.
Value ByFormula(const Value& x, const Value& scales, const Rounding& rounding) {
  const Value guard = Cast(Not(Greater(scales, 1e-30)), scales.dtype()) * 1e-6;
  const Value factor = 1 / (scales + guard) * rounding.highest;
  if (!rounding.to_even) return RoundedAway(Clamp(x, -scales, scales) * factor);
  return Clamp(RoundHalfToEven(x * factor), -rounding.highest - 1, rounding.highest);
}

bool FitsInt8(const Value& constant) {
  if (constant.dtype() == DType::kInt8) return true;
  const Ints& shape = constant.shape();
  if (!IsFloat(constant.dtype()) || std::count(shape.begin(), shape.end(), 0)) return false;
  const Value loss = Abs(Cast(Cast(constant, DType::kInt8), constant.dtype()) - constant);
  return Reduce("ReduceMax", Reshape(loss, {-1}), {0}).KnownFloats() == Floats{0};
}

Value StoredAsInt8(Value levels, const Value& scales, Floats steps, int64_t axis) {
  Graph& g = levels.graph();
  if (*std::min_element(steps.begin(), steps.end()) == 0) {
    levels = Cast(levels, DType::kFloat32) * Cast(Greater(scales, 0), DType::kFloat32);
    std::replace(steps.begin(), steps.end(), 0.0, kLeastStep);
  }
  levels = Cast(levels, DType::kInt8);
  const auto whole = [&](double step) {
    return g.Op("DequantizeLinear", {levels, g.Scalar(DType::kFloat32, step), Zeros(g, {})});
  };
  if (steps.size() == 1) return whole(steps[0]);
  if (g.opset() < 13) return whole(1) * g.Constant(DType::kFloat32, scales.shape(), steps);
  const Ints shape = {static_cast<int64_t>(steps.size())};
  return g.Op("DequantizeLinear",
              {levels, g.Constant(DType::kFloat32, shape, steps), Zeros(g, shape)},
              {{"axis", axis}});
}

}  // namespace

Value ScalesAgainst(const Value& scales, const Value& x, int64_t axis) {
  const Value listed = Reshape(scales, {-1});
  Require(listed.shape()[0] != 0, "it has no scale");
  if (axis < 0) return Reshape(listed.shape()[0] == 1 ? listed : Slice(listed, 0, 0, 1), {});
  const int64_t count = listed.shape()[0], channels = x.shape()[x.Axis(axis)];
  Require(count == channels || std::min(count, channels) == Value::kUnknownSize,
          "it does not have one scale for each channel");
  return ViewedAgainst(listed, x, axis);
}

double HighestLevel(int64_t bits) {
  Require(bits >= 2 && bits <= 16, "its bit length is not between 2 and 16");
  return (1 << (bits - 1)) - 1;
}

Value Quantized(const Value& x, const Value& scales, const Rounding& rounding) {
  Graph& g = x.graph();
  const auto steps = scales.rank() == 0 ? KnownSteps(scales, rounding.highest) : std::nullopt;
  const bool has_step = steps && steps->front() > kLeastStep && rounding.highest == 127;
  if (!has_step || g.IsConstant(x) || x.dtype() != DType::kFloat32 || !HasPairs(g)) {
    return ByFormula(x, Cast(scales, x.dtype()), rounding);
  }
  // finish/int8/pairs.py turns this Cast and the product after it into a DequantizeLinear.
  const Value step = g.Scalar(DType::kFloat32, steps->front());
  const Value bounded = rounding.to_even ? x : Clamp(x, -scales, scales);
  return Cast(g.Op("QuantizeLinear", {bounded, step, Zeros(g, {})}), DType::kFloat32);
}

Value Dequantized(const Value& levels, const Value& scales, double highest, int64_t axis) {
  Graph& g = levels.graph();
  Require(highest > 0, "its range is not positive");
  const auto steps = KnownSteps(scales, highest);
  if (!steps) return Cast(levels, scales.dtype()) * (scales / highest);
  if (g.IsConstant(levels) && HasPairs(g) && FitsInt8(levels)) {
    return StoredAsInt8(levels, scales, *steps, axis);
  }
  return Cast(levels, DType::kFloat32) * g.Constant(DType::kFloat32, scales.shape(), *steps);
}

}  // namespace p2o
