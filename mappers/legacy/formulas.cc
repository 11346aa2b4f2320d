// Ops that an earlier Paddle computed otherwise, or that Paddle 3 has dropped.

#include "math/formula.h"
#include "math/precision.h"
#include "math/rounding.h"
#include "nn/image.h"

namespace p2o {
namespace {

P2O_FORMULA(RoundHalvesAway, Mapper,
            Signature({"round_halves_away"}, {"x"}, {"out"}, "round, before Paddle 3.1")) {
  const Value given = Input("x");
  if (!IsFloat(given.dtype())) return given;
  const auto decimals = Attr<int64_t>("decimals", 0);
  const Value x = Widened(given);
  const double unit = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const Value rounded = decimals >= 0 ? RoundHalfAwayFromZero(x * unit) / unit
                                      : RoundHalfAwayFromZero(x / unit) * unit;
  return Cast(rounded, given.dtype());
}

P2O_FORMULA(ExclusiveHardShrink, Mapper,
            Signature({"hardshrink_exclusive"}, {"x"}, {"out"},
                      "hardshrink, before Paddle 3.1.1")) {
  const Value x = Input("x");
  return x * Cast(Greater(Abs(x), Attr<double>("threshold")), x.dtype());
}

Value AreNear(const Value& first, const Value& second) {
  const Value x = Widened(first), y = Cast(second, x.dtype());
  if (!IsFloat(x.dtype())) return Equal(x, y);
  return Or(Equal(x, y), Less(Abs(x - y), 1e-8));  // The first is for infinities.
}

P2O_FORMULA(NearlyEqual, Mapper,
            Signature({"nearly_equal"}, {"x", "y"}, {"out"},
                      "equal of floats, before Paddle 3.1")) {
  return AreNear(Input("x"), Input("y"));
}

P2O_FORMULA(NotNearlyEqual, Mapper,
            Signature({"not_nearly_equal"}, {"x", "y"}, {"out"},
                      "not_equal of floats, before Paddle 3.1")) {
  return Not(AreNear(Input("x"), Input("y")));
}

P2O_FORMULA(DataNorm, Mapper,
            Signature({"data_norm"}, {"scale", "bias", "x", "count", "sum", "square_sum"}, {"out"},
                      "no slot_dim")
                .InFloat32()) {
  Require(Attr<int64_t>("slot_dim") <= 0, "its attribute slot_dim is set");
  Ignore("data_layout", "a matrix has its channels last in either");
  const Value x = Input("x"), count = Input("count");
  RequireRank(x, 2);
  const Value normal = (x - Input("sum") / count) * Sqrt(count / Input("square_sum"));
  return Attr<bool>("enable_scale_and_shift") ? normal * Input("scale") + Input("bias") : normal;
}

P2O_FORMULA(LocalResponseNorm, Mapper, Signature({"lrn"}, {"x"}, {"out"}).InFloat32()) {
  const ChannelOrder order(Attr<std::string>("data_format"));
  const Value x = order.ToOnnx(Input("x"));
  const int64_t n = Attr<int64_t>("n");
  const double k = Attr<double>("k"), alpha = Attr<double>("alpha"), beta = Attr<double>("beta");
  RequireRank(x, 4);
  Require(n > 0 && n < 1024 && n % 2 == 1, "its window is not a small odd number");
  if (g.Has("LRN") && x.dtype() == DType::kFloat32 && alpha > 0 && beta > 0) {
    // ONNX divides alpha by the window's size, and Paddle does not.
    const Attributes attributes = {{"size", n}, {"bias", k}, {"alpha", alpha * n}, {"beta", beta}};
    return order.FromOnnx(g.Op("LRN", {x}, attributes));
  }
  const Value squares = Pad(x * x, {0, n / 2, 0, 0}, {0, n / 2, 0, 0});
  Value sum = Slice(squares, 1, 0, x.dim(1));
  for (int64_t i = 1; i < n; ++i) sum = sum + Slice(squares, 1, i, x.dim(1) + i);
  return order.FromOnnx(x * g.Op("Pow", {sum * alpha + k, g.Scalar(x.dtype(), -beta)}));
}

}  // namespace
}  // namespace p2o
