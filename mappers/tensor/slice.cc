#include "core/mapper.h"

namespace p2o {
namespace {

class SliceOp final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Require(starts_.size() == axes_.size() && ends_.size() == axes_.size(),
            "its bounds do not match its axes");
    Value part = Input("input");
    for (size_t i = 0; i < axes_.size(); ++i) part = Slice(part, axes_[i], starts_[i], ends_[i]);
    Output("out", Squeeze(part, dropped_axes_));
  }

 private:
  const Ints axes_ = Attr<Ints>("axes"), dropped_axes_ = Attr<Ints>("decrease_axis");
  const Dims starts_ = InputDims("starts"), ends_ = InputDims("ends");
  const Ignored hints_ = Ignore("infer_flags", "only guides Paddle's shape inference");
};
P2O_MAPPER(SliceOp, Signature({"slice"}, {"input", "starts", "ends"}, {"out"}));

}  // namespace
}  // namespace p2o
