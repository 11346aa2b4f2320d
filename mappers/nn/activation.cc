#include "core/mapper.h"
#include "math/precision.h"
#include "nn/image.h"

namespace p2o {
namespace {

// onnxruntime has float64 kernels for few of ONNX's activations, so those have a second spelling.
class Activation : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  bool HasKernel(const char* type) const { return !IsDouble(x_) && g.Has(type); }
  Value Sigmoid(const Value& x) const { return g.Op("Sigmoid", {x}); }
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

#define P2O_ACTIVATION(Class, op)                       \
  class Class final : public Activation {               \
   public:                                              \
    using Activation::Activation;                       \
    void Opset7() override { Output("out", Result()); } \
                                                        \
   private:                                             \
    Value Result();                                     \
  };                                                    \
  P2O_MAPPER(Class, Signature({op}, {"x"}, {"out"}));   \
  Value Class::Result()

P2O_ACTIVATION(LeakyRelu, "leaky_relu") {
  const double slope = Attr<double>("negative_slope");
  if (HasKernel("LeakyRelu")) return g.Op("LeakyRelu", {x_}, {{"alpha", slope}});
  return Where(Greater(x_, 0), x_, x_ * slope);
}

P2O_ACTIVATION(ScaledSoftplus, "softplus") {
  const double beta = Attr<double>("beta"), threshold = Attr<double>("threshold");
  return beta == 1 ? SoftplusUpTo(x_, threshold) : SoftplusUpTo(x_ * beta, threshold) / beta;
}

}  // namespace
}  // namespace p2o
