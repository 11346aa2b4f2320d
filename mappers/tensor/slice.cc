#include "core/mapper.h"
#include "tensor/indexing.h"
#include "tensor/span.h"

namespace p2o {
namespace {

class SliceOp final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Require(starts_.size() == axes_.size() && ends_.size() == axes_.size(),
            "its bounds do not match its axes");
    Value part = Input("input");
    std::set<int64_t> dropped;
    for (int64_t axis : dropped_axes_) dropped.insert(part.Axis(axis));
    // A dropped axis is read at its start alone: x[i] is saved as i:i+1, even for i = -1.
    std::map<int64_t, Dim, std::greater<>> picks;
    for (size_t i = 0; i < axes_.size(); ++i) {
      const int64_t axis = part.Axis(axes_[i]);
      if (dropped.count(axis)) {
        picks.emplace(axis, starts_[i]);
      } else {
        part = Slice(part, axis, starts_[i], ends_[i]);
      }
    }
    Require(picks.size() == dropped.size(), "it drops an axis that it does not slice");
    for (const auto& [axis, index] : picks) part = TakeOne(part, index, axis);
    Output("out", part);
  }

 private:
  const Ints axes_ = Attr<Ints>("axes"), dropped_axes_ = Attr<Ints>("decrease_axis");
  const Dims starts_ = InputDims("starts"), ends_ = InputDims("ends");
  const Ignored hints_ = Ignore("infer_flags", "only guides Paddle's shape inference");
};
P2O_MAPPER(SliceOp, Signature({"slice"}, {"input", "starts", "ends"}, {"out"}));

class StridedSlice final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const size_t count = axes_.size();
    Require(starts_.size() == count && ends_.size() == count && steps_.size() == count,
            "its bounds do not match its axes");
    Value part = Input("x");
    for (size_t i = 0; i < count; ++i) {
      const Dim &start = starts_[i], &end = ends_[i], &step = steps_[i];
      part = OnnxAgrees(start, end, step)
                 ? Slice(part, axes_[i], start, end, step)
                 : Span::Of(part.dim(axes_[i]), start, end, step).Read(part, axes_[i]);
    }
    Output("out", part);
  }

 private:
  // Going backward, ONNX moves a start that lies before the axis onto it.
  bool OnnxAgrees(const Dim& start, const Dim& end, const Dim& step) const {
    if (!step.known()) return false;
    if (step.number() > 0) return true;
    if (!start.known() || start.number() < -1) return false;
    return !g.HasQuirk("open_backward_end") || (end.known() && end.number() < INT32_MAX);
  }

  const Ints axes_ = Attr<Ints>("axes");
  const Dims starts_ = InputDims("starts"), ends_ = InputDims("ends");
  const Dims steps_ = InputDims("strides");
};
P2O_MAPPER(StridedSlice, Signature({"strided_slice"}, {"x", "starts", "ends", "strides"}, {"out"}));

}  // namespace
}  // namespace p2o
