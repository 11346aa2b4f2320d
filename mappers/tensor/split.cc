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

}  // namespace
}  // namespace p2o
