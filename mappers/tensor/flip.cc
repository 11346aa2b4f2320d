#include "core/mapper.h"

namespace p2o {
namespace {

class Flip final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Value x = Input("x");
    const Ints axes = op_name() == "flip" ? Attr<Ints>("axis") : InputInts("axis");
    if (x.rank() == 0) return Output("out", x);
    std::set<int64_t> distinct;
    for (int64_t axis : axes) distinct.insert(x.Axis(axis));
    for (int64_t axis : distinct) x = Slice(x, axis, -1, -INT64_MAX, -1);
    Output("out", x);
  }
};
P2O_MAPPER(Flip, Signature({"flip", "reverse"}, {"x", "axis"}, {"out"}));

}  // namespace
}  // namespace p2o
