// RMS normalisation, and the layer norms that are fused with a residual connection.

#include "core/delegate.h"
#include "math/formula.h"
#include "math/reduction.h"
#include "nn/attempt.h"
#include "nn/fused.h"

namespace p2o {
namespace {

class FusedNorm : public Fused {
 public:
  using Fused::Fused;

 protected:
  Value ByRootMeanSquare(const Value& x, int64_t first_axis, const Value& scale,
                         const Value& bias) {
    const Dims dims = Part(x.dims(), x.Axis(first_axis));
    const auto viewed = [&](const Value& given) { return Reshape(Cast(given, x.dtype()), dims); };
    const double epsilon = Attr<double>("epsilon");
    Value y = Attempt(g, "RMSNormalization", [&] {
      Require(x.dtype() == DType::kFloat32, "RMSNormalization computes in float32");
      return g.Op("RMSNormalization", {x, scale ? viewed(scale) : Full(g, dims, x.dtype(), 1)},
                  {{"axis", x.Axis(first_axis) - x.rank()}, {"epsilon", epsilon}});
    });
    if (!y) {
      const Value squares = g.Op("Pow", {x, g.Scalar(x.dtype(), 2)});  // As runtimes fuse it.
      y = x / Sqrt(Reduce("ReduceMean", squares, AxesFrom(x.Axis(first_axis), x), true) + epsilon);
      if (scale) y = y * viewed(scale);
    }
    return bias ? y + viewed(bias) : y;
  }

  Value ByDeviation(const Value& x, int64_t first_axis, const Value& scale, const Value& bias) {
    return Delegate(g, "layer_norm", {x, scale, bias},
                    {{"epsilon", Attr<double>("epsilon")}, {"begin_norm_axis", first_axis}});
  }

  // Not InFloat32: a float32 input may have half-precision weights, and its result stays float32.
  Value Wide(const Value& x) const {
    return x.dtype() == DType::kFloat64 ? x : Cast(x, DType::kFloat32);
  }

  const Value x_ = Input("x");
};

P2O_FORMULA(RmsNorm, FusedNorm, Signature({"rms_norm"}, {"x", "scale"}, {"out"}, ByFormula())) {
  const auto axes = static_cast<int64_t>(Attr<Ints>("normalized_shape").size());
  Require(axes > 0, "it normalises no axis");
  return Cast(ByRootMeanSquare(Wide(x_), -axes, OptionalInput("scale"), {}), x_.dtype());
}

P2O_FORMULA(LastAxisNorm, FusedNorm,
            Signature({"fast_rms_norm", "fused_rms_norm_ext", "fast_ln"}, {"x", "scale", "bias"},
                      {"out"}, ByFormula())) {
  const Value scale = Input("scale");
  return Cast(op_name() == "fast_ln" ? ByDeviation(Wide(x_), -1, scale, Input("bias"))
                                     : ByRootMeanSquare(Wide(x_), -1, scale, {}),
              scale.dtype());
}

class ResidualNorm final : public FusedNorm {
 public:
  using FusedNorm::FusedNorm;

  void Opset7() override {
    RequireNoQuantisation();
    const Value bias = OptionalInput("bias"), residual = OptionalInput("residual");
    Require(residual || !bias, "it has a bias but no residual, and Paddle would ignore the bias");
    const double alpha = Attr<double>("residual_alpha", 1);
    const int64_t axis = x_.Axis(Attr<int64_t>("begin_norm_axis"));
    Value sum = Wide(x_);
    if (bias) sum = sum + Reshape(Wide(bias), Part(x_.dims(), axis));
    if (residual) {
      sum = sum + (alpha == 1 ? Wide(residual) : Wide(residual) * alpha);
      Output("residual_out", Cast(sum, x_.dtype()));
    }
    const Value scale = OptionalInput("norm_weight"), shift = OptionalInput("norm_bias");
    const bool by_squares = op_name() == "fused_rms_norm_quant";
    const Value out = by_squares ? ByRootMeanSquare(sum, axis, scale, shift)
                                 : ByDeviation(sum, axis, scale, shift);
    // Without weights, the layer norm's kernel only adds.
    Output("out", Cast(!by_squares && residual && !scale && !shift ? sum : out, x_.dtype()));
  }
};
P2O_MAPPER(ResidualNorm, Signature({"fused_rms_norm_quant", "fused_bias_residual_layernorm"},
                                   {"x", "bias", "residual", "norm_weight", "norm_bias"},
                                   {"out", "residual_out"}, ByFormula("no quantisation")));

}  // namespace
}  // namespace p2o
