// The ops that cut a tensor into a list.

#include "core/mapper.h"

namespace p2o {
namespace {

class SplitOp final : public Mapper {
 public:
  using Mapper::Mapper;

  // The size that is -1 takes what the others leave. Any run-time size may turn out to be that one.
  void Opset7() override {
    Dims sizes = InputDims("sections");
    Dim shortfall = x_.dim(axis_);
    for (const Dim& size : sizes) shortfall = shortfall - size;
    const auto rest = std::find_if(sizes.begin(), sizes.end(), [](auto& s) { return s.Is(-1); });
    if (rest != sizes.end()) {
      *rest = shortfall - 1;
    } else {
      for (Dim& size : sizes) {
        if (!size.known()) size = size + Dim(Equal(size.Tensor(g), -1)) * shortfall;
      }
    }
    OutputList("out", Split(x_, axis_, sizes));
  }

 private:
  const Value x_ = Input("x");
  const int64_t axis_ = Dim(Input("axis")).number();
};
P2O_MAPPER(SplitOp, Signature({"split"}, {"x", "sections", "axis"}, {"out"}, "a constant axis"));

class SplitWithNum final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    OutputList("out", SplitEvenly(Input("x"), Dim(Input("axis")).number(), Attr<int64_t>("num")));
  }
};
P2O_MAPPER(SplitWithNum, Signature({"split_with_num"}, {"x", "axis"}, {"out"}, "a constant axis"));

class Unstack final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x");
    const int64_t axis = Attr<int64_t>("axis"), given = Attr<int64_t>("num", 0);
    const int64_t count = given > 0 ? given : x.FixedSize(axis, "the size of the axis");
    Require(count <= 1 << 20, "the number of parts is out of range");
    Values parts = count == 0 ? Values{} : Split(x, axis, Dims(count, 1));
    for (Value& part : parts) part = Squeeze(part, {axis});
    OutputList("out", parts);
  }
};
P2O_MAPPER(Unstack, Signature({"unbind", "unstack"}, {"x"}, {"out"}));

}  // namespace
}  // namespace p2o
