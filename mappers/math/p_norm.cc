#include "core/mapper.h"
#include "math/precision.h"
#include "math/reduction.h"

namespace p2o {
namespace {

class VectorNorm final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Ignore("epsilon", "only guards the gradient");
    const Value x = Input("x");
    const Ints axes = ReducedAxes(x, {Attr<int64_t>("axis")}, Attr<bool>("asvector"));
    const Value norm = PNorm(Widened(x), Attr<double>("porder"), axes, Attr<bool>("keepdim"));
    Output("out", Cast(norm, x.dtype()));
  }
};
P2O_MAPPER(VectorNorm,
           Signature({"p_norm"}, {"x"}, {"out"},
                     std::string(kNanMayBeLost) +
                         "; a 0-D tensor has its true norm, where Paddle's CPU reads outside it"));

class Distance final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value difference = Input("x") - Input("y");
    Output("out", PNorm(difference, Attr<double>("p"), AxesFrom(0, difference), false));
  }
};
P2O_MAPPER(Distance, Signature({"dist"}, {"x", "y"}, {"out"},
                               std::string(kNanMayBeLost) +
                                   "; the shapes must broadcast, even if one is empty")
                         .InFloat32());

// The op behind l2_normalize in Paddle 1 and 2.
class L2Normalize final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Ignore("is_test", "only spares the second result");
    const Value x = Widened(Input("x"));
    const Value squares = Reduce("ReduceSum", x * x, {Attr<int64_t>("axis")}, true);
    Output("out", Cast(x / Sqrt(squares + Attr<double>("epsilon")), Input("x").dtype()));
  }
};
P2O_MAPPER(L2Normalize, Signature({"norm"}, {"x"}, {"out", "norm"}));

}  // namespace
}  // namespace p2o
