#include "quantized/quantized_values.h"

#include "nn/image.h"

namespace p2o {
namespace {

// Runtimes want positive scales. This one stands in where the scale, and so every value, is 0.
constexpr double kLeastScale = 1e-20;

bool HasPairs(Graph& g) { return g.Has("QuantizeLinear") && g.Has("DequantizeLinear"); }

// ONNX's scale is the worth of the value 1. Known if Paddle's scales are float32, known, finite and
// not negative.
std::optional<Floats> KnownOnnxScales(const Value& scales, double highest) {
  auto onnx_scales = scales.dtype() == DType::kFloat32 ? scales.KnownFloats() : std::nullopt;
  if (!onnx_scales) return std::nullopt;
  for (double& scale : *onnx_scales) {
    scale /= highest;
    if (!std::isfinite(scale) || scale < 0) return std::nullopt;
  }
  return onnx_scales;
}

Value Zeros(Graph& g, const Ints& shape, DType dtype = DType::kInt8) {
  return g.Constant(dtype, shape, Ints(shape.empty() ? 1 : shape[0], 0));
}

Value RoundedAway(const Value& x) {
  // Adding a whole half would round the float just below it up to 1.
  const double half =
      x.dtype() == DType::kFloat64 ? std::nextafter(0.5, 0.0) : std::nextafter(0.5f, 0.0f);
  return Floor(Relu(x) + half) - Floor(Relu(-x) + half);
}

// In the order of Paddle's own arithmetic, so that each weight gets the same quantized value.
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

Value StoredAs(DType dtype, Value quantized, const Value& scales, Floats onnx_scales,
               int64_t axis) {
  Graph& g = quantized.graph();
  if (*std::min_element(onnx_scales.begin(), onnx_scales.end()) == 0) {
    quantized = Cast(quantized, DType::kFloat32) * Cast(Greater(scales, 0), DType::kFloat32);
    std::replace(onnx_scales.begin(), onnx_scales.end(), 0.0, kLeastScale);
  }
  quantized = Cast(quantized, dtype);
  const auto whole = [&](double scale) {
    return g.Op("DequantizeLinear",
                {quantized, g.Scalar(DType::kFloat32, scale), Zeros(g, {}, dtype)});
  };
  if (onnx_scales.size() == 1) return whole(onnx_scales[0]);
  if (g.opset() < 13) return whole(1) * g.Constant(DType::kFloat32, scales.shape(), onnx_scales);
  const Ints shape = {static_cast<int64_t>(onnx_scales.size())};
  return g.Op("DequantizeLinear",
              {quantized, g.Constant(DType::kFloat32, shape, onnx_scales), Zeros(g, shape, dtype)},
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

double HighestValue(int64_t bits) {
  Require(bits >= 2 && bits <= 16, "its bit length is not between 2 and 16");
  return (1 << (bits - 1)) - 1;
}

Value Quantized(const Value& x, const Value& scales, const Rounding& rounding) {
  Graph& g = x.graph();
  const auto onnx_scales =
      scales.rank() == 0 ? KnownOnnxScales(scales, rounding.highest) : std::nullopt;
  const bool has_scale =
      onnx_scales && onnx_scales->front() > kLeastScale && rounding.highest == 127;
  if (!has_scale || g.IsConstant(x) || x.dtype() != DType::kFloat32 || !HasPairs(g)) {
    return ByFormula(x, Cast(scales, x.dtype()), rounding);
  }
  // onnx_passes/int8/pairs.py turns this Cast and the product after it into a DequantizeLinear.
  const Value scale = g.Scalar(DType::kFloat32, onnx_scales->front());
  const Value bounded = rounding.to_even ? x : Clamp(x, -scales, scales);
  return Cast(g.Op("QuantizeLinear", {bounded, scale, Zeros(g, {})}), DType::kFloat32);
}

Value Dequantized(const Value& quantized, const Value& scales, double highest, int64_t axis) {
  Graph& g = quantized.graph();
  Require(highest > 0, "its range is not positive");
  const auto onnx_scales = KnownOnnxScales(scales, highest);
  if (!onnx_scales) return Cast(quantized, scales.dtype()) * (scales / highest);
  if (g.IsConstant(quantized) && HasPairs(g)) {
    if (FitsInt8(quantized)) return StoredAs(DType::kInt8, quantized, scales, *onnx_scales, axis);
    // DequantizeLinear takes int16 only from opset 21. onnx_passes/int8/weights.py narrows it
    // again.
    if (quantized.dtype() == DType::kInt16 && g.Has("DequantizeLinear", DType::kInt32)) {
      return StoredAs(DType::kInt32, quantized, scales, *onnx_scales, axis);
    }
  }
  return Cast(quantized, DType::kFloat32) *
         g.Constant(DType::kFloat32, scales.shape(), *onnx_scales);
}

}  // namespace p2o
