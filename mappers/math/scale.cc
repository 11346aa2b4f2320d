#include "core/mapper.h"
#include "math/precision.h"

namespace p2o {
namespace {

class Scale final : public Mapper {
 public:
  using Mapper::Mapper;

  // Paddle casts both numbers to the tensor's dtype first, even an integer one.
  void Opset7() override {
    const Value factor = Cast(Reshape(Input("scale"), {}), x_.dtype());
    const Value bias = g.Scalar(x_.dtype(), Attr<double>("bias"));
    const auto scaled = [&](const Value& x) { return Is(factor, 1) ? x : x * factor; };
    const auto shifted = [&](const Value& x) { return Is(bias, 0) ? x : x + bias; };
    const Value out = Attr<bool>("bias_after_scale") ? shifted(scaled(x_)) : scaled(shifted(x_));
    Output("out", Is(factor, 1) && Is(bias, 0) ? given_ : Cast(out, given_.dtype()));
  }

 private:
  static bool Is(const Value& scalar, double number) {
    return scalar.KnownFloats() == Floats{number};
  }

  const Value given_ = Input("x"), x_ = AsNumber(given_);
};
P2O_MAPPER(Scale, Signature({"scale"}, {"x", "scale"}, {"out"}));

}  // namespace
}  // namespace p2o
