#include "core/delegate.h"
#include "math/formula.h"
#include "nn/window.h"

namespace p2o {
namespace {

P2O_FORMULA(LpPool, Mapper, Signature({"lp_pool2d"}, {"x"}, {"out"}).InFloat32()) {
  Ignore("pooling_type", "is always lp");
  Ignore("exclusive", "nothing is averaged");
  Require(!Attr<bool>("global_pooling") && !Attr<bool>("adaptive"), "it is global or adaptive");
  const ChannelOrder order(Attr<std::string>("data_format"));
  const Value x = order.ToOnnx(Input("x"));
  RequireRank(x, 4);
  const double norm = Attr<double>("norm_type");
  Require(std::isfinite(norm) && norm != 0, "its norm is zero or infinite");
  SlidingWindow window(Part(x.dims(), 2), Attr<Ints>("kernel_size"), Attr<Ints>("strides"), {},
                       Attr<Ints>("paddings"), Attr<std::string>("padding_algorithm"));
  for (size_t i = 0; Attr<bool>("ceil_mode") && i < window.rank(); ++i) {
    window.after[i] = window.after[i] + (window.strides[i] - 1);
  }
  const auto power = [&](const Value& base, double exponent) {
    return g.Op("Pow", {base, g.Scalar(x.dtype(), exponent)});
  };
  const Value mean = Delegate(g, "pool2d", {window.Padded(power(x, norm)), g.Int64s(window.kernel)},
                              {{"strides", window.strides},
                               {"paddings", Ints{0, 0}},
                               {"pooling_type", std::string("avg")},
                               {"global_pooling", false},
                               {"adaptive", false}});
  return order.FromOnnx(power(mean * Product(ToDims(window.kernel)), 1 / norm));
}

}  // namespace
}  // namespace p2o
