#include "math/formula.h"
#include "math/precision.h"
#include "nn/image.h"

namespace p2o {
namespace {

// An activation that ONNX has is also spelled out, for a target that lacks it for some dtype.
class Activation : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  bool HasKernel(const char* type) const { return g.Has(type, x_.dtype()); }
  Value Tanh(const Value& x) const { return g.Op("Tanh", {x}); }

  Value Softplus(const Value& x) const {
    return HasKernel("Softplus") ? g.Op("Softplus", {x}) : Relu(x) + Log(Exp(-Abs(x)) + 1);
  }

  // Paddle returns x itself above the threshold. From 17 up, float32 cannot tell the difference.
  Value SoftplusUpTo(const Value& x, double threshold) const {
    if (threshold >= 17 && !IsDouble(x)) return Softplus(x);
    return Where(Greater(x, threshold), x, Softplus(x));
  }

  Value HardSigmoid(double slope, double offset) const {
    if (!HasKernel("HardSigmoid")) return Clamp(x_ * slope + offset, 0, 1);
    return g.Op("HardSigmoid", {x_}, {{"alpha", slope}, {"beta", offset}});
  }

  Value Elu(const Value& x, double alpha) const {
    if (HasKernel("Elu")) return g.Op("Elu", {x}, {{"alpha", alpha}});
    return Where(Greater(x, 0), x, (Exp(x) - 1) * alpha);
  }

  const Value x_ = Input("x");
};

#define P2O_ACTIVATION(Class, op) P2O_FORMULA(Class, Activation, Signature({op}, {"x"}, {"out"}))

// For a formula whose steps would overflow, or lose its digits, in float16.
#define P2O_WIDE_ACTIVATION(Class, op) \
  P2O_FORMULA(Class, Activation, Signature({op}, {"x"}, {"out"}).InFloat32())

P2O_FORMULA(Rectifier, Activation, Signature({"relu"}, {"x"}, {"out"}, kNanMayBeLost)) {
  return Cast(Relu(AsNumber(x_)), x_.dtype());
}

P2O_FORMULA(Silu, Activation, Signature({"silu", "swish"}, {"x"}, {"out"})) {
  return x_ * g.Op("Sigmoid", {x_});
}

P2O_FORMULA(TanhShrink, Activation,
            Signature({"tanh_shrink"}, {"x"}, {"out"}, kOnlyFinite).InFloat32()) {
  return x_ - Tanh(x_);
}

P2O_ACTIVATION(LeakyRelu, "leaky_relu") {
  const double slope = Attr<double>("negative_slope");
  if (HasKernel("LeakyRelu")) return g.Op("LeakyRelu", {x_}, {{"alpha", slope}});
  return Where(Greater(x_, 0), x_, x_ * slope);
}

P2O_WIDE_ACTIVATION(ScaledSoftplus, "softplus") {
  const double beta = Attr<double>("beta"), threshold = Attr<double>("threshold");
  return beta == 1 ? SoftplusUpTo(x_, threshold) : SoftplusUpTo(x_ * beta, threshold) / beta;
}

P2O_WIDE_ACTIVATION(Mish, "mish") { return x_ * Tanh(SoftplusUpTo(x_, Attr<double>("lambda"))); }

P2O_FORMULA(LogSigmoid, Activation,
            Signature({"logsigmoid"}, {"x"}, {"out"}, kOnlyFinite).InFloat32()) {
  return -Softplus(-x_);
}

P2O_ACTIVATION(Softsign, "softsign") {
  return HasKernel("Softsign") ? g.Op("Softsign", {x_}) : x_ / (Abs(x_) + 1);
}

P2O_FORMULA(Relu6, Activation, Signature({"relu6"}, {"x"}, {"out"}, kNanMayBeLost)) {
  return Clamp(x_, 0, 6);
}

P2O_FORMULA(HardTanh, Activation, Signature({"hardtanh"}, {"x"}, {"out"}, kNanMayBeLost)) {
  return Clamp(x_, Attr<double>("t_min"), Attr<double>("t_max"));
}

P2O_ACTIVATION(SlopedHardSigmoid, "hardsigmoid") {
  return HardSigmoid(Attr<double>("slope"), Attr<double>("offset"));
}

P2O_ACTIVATION(HardSwish, "hardswish") {
  return HasKernel("HardSwish") ? g.Op("HardSwish", {x_}) : x_ * HardSigmoid(1.0 / 6, 0.5);
}

P2O_ACTIVATION(PlainElu, "elu") { return Elu(x_, Attr<double>("alpha")); }

P2O_WIDE_ACTIVATION(Celu, "celu") {
  const double alpha = Attr<double>("alpha");
  return Where(Greater(x_, 0), x_, (Exp(x_ / alpha) - 1) * alpha);
}

P2O_ACTIVATION(Selu, "selu") {
  const double alpha = Attr<double>("alpha"), scale = Attr<double>("scale");
  if (HasKernel("Selu")) return g.Op("Selu", {x_}, {{"alpha", alpha}, {"gamma", scale}});
  return Elu(x_, alpha) * scale;
}

P2O_WIDE_ACTIVATION(ScaledTanh, "stanh") {
  return Tanh(x_ * Attr<double>("scale_a")) * Attr<double>("scale_b");
}

P2O_FORMULA(HardShrink, Activation, Signature({"hardshrink"}, {"x"}, {"out"}, kOnlyFinite)) {
  return Where(GreaterOrEqual(Abs(x_), Attr<double>("threshold")), x_, 0);
}

P2O_FORMULA(SoftShrink, Activation, Signature({"softshrink"}, {"x"}, {"out"}, kOnlyFinite)) {
  const double threshold = Attr<double>("threshold");
  return x_ - Clamp(x_, -threshold, threshold);
}

P2O_FORMULA(ThresholdedRelu, Activation,
            Signature({"thresholded_relu"}, {"x"}, {"out"}, kOnlyFinite)) {
  return Where(Greater(x_, Attr<double>("threshold")), x_, Attr<double>("value", 0));
}

// Both forms are spelled as runtimes expect them when they fuse a Gelu.
P2O_FORMULA(Gelu, Activation,
            Signature({"gelu"}, {"x"}, {"out"}, "the exact form needs opset 9, and not float64")
                .InFloat32()) {
  const bool by_tanh = Attr<bool>("approximate");
  if (!by_tanh && g.HasQuirk("tanh_gelu")) {
    const Value half = x_ * 0.5;
    return half + half * g.Op("Erf", {x_ * std::sqrt(0.5)});
  }
  if (HasKernel("Gelu")) return g.Op("Gelu", {x_}, {{"approximate", by_tanh ? "tanh" : "none"}});
  if (by_tanh) {
    const Value cube = g.Op("Pow", {x_, g.Scalar(x_.dtype(), 3)});
    return x_ * 0.5 * (Tanh((x_ + cube * 0.044715) * std::sqrt(2 / kPi)) + 1);
  }
  return x_ * (g.Op("Erf", {x_ / std::sqrt(2.0)}) + 1) * 0.5;
}

P2O_FORMULA(PRelu, Activation, Signature({"prelu"}, {"x", "alpha"}, {"out"})) {
  const auto mode = Attr<std::string>("mode");
  const ChannelOrder order(Attr<std::string>("data_format"));
  Value slope = Cast(Input("alpha"), x_.dtype());
  if (mode == "channel") {
    slope = ViewedAgainst(slope, x_, order.last() ? -1 : 1);
  } else {
    Require(mode == "all" || mode == "element", "its mode is not known");
    slope = Reshape(slope, mode == "all" ? Dims(x_.rank() > 0, 1) : Part(x_.dims(), 1));
  }
  return g.Op("PRelu", {x_, slope});
}

P2O_ACTIVATION(Maxout, "maxout") {
  const int64_t axis = x_.Axis(Attr<int64_t>("axis")), groups = Attr<int64_t>("groups");
  const Dims dims = x_.dims();
  const Dims split =
      Join({Part(dims, 0, axis), {dims[axis] / groups, groups}, Part(dims, axis + 1)});
  return Reduce("ReduceMax", Reshape(x_, split), {axis + 1});
}

P2O_FORMULA(RandomRelu, Mapper, Signature({"rrelu"}, {"x"}, {"out"}, "only in eval mode")) {
  Require(Attr<bool>("is_test"), "it draws its slopes at random; save the model in eval mode");
  const Value x = Input("x");
  return Where(Less(x, 0), x * ((Attr<double>("lower") + Attr<double>("upper")) / 2), x);
}

}  // namespace
}  // namespace p2o
