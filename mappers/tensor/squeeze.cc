#include "core/mapper.h"
#include "math/precision.h"
#include "tensor/assumption.h"

namespace p2o {
namespace {

class SqueezeOp final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    if (x_.rank() == 0) return Output("out", x_);
    const Ints& sizes = x_.shape();
    if (axes_.empty()) return Output("out", WithoutOnes());
    std::set<int64_t> named;
    for (int64_t axis : axes_) named.insert(x_.Axis(axis));
    Ints dropped;
    for (int64_t axis = 0; axis < x_.rank(); ++axis) {
      const bool may_be_one = sizes[axis] == 1 || sizes[axis] == Value::kUnknownSize;
      if (may_be_one && named.count(axis)) dropped.push_back(axis);
    }
    // Paddle keeps a named axis whose size is not 1. ONNX's Squeeze fails on it.
    Output("out", Squeeze(WithOnesIfAllEmpty(dropped), dropped));
  }

 private:
  // A stream starts with a cache whose sizes are all 0. Paddle keeps its axes, but no element and
  // no size that is read later shows whether it did, so they may go.
  Value WithOnesIfAllEmpty(const Ints& axes) const {
    const Ints& sizes = x_.shape();
    if (axes.empty() || axes.size() == sizes.size() ||
        *std::max_element(sizes.begin(), sizes.end()) > 0) {
      return x_;
    }
    Ints marks(sizes.size(), 0);
    for (int64_t axis : axes) marks[axis] = 1;
    const Value shape = g.Op("Shape", {x_});
    const Value all_zero = Equal(Reduce("ReduceSum", shape, {0}, true), 0);
    return g.Op("Reshape", {x_, shape + g.Int64s(marks) * Cast(all_zero, DType::kInt64)});
  }

  // The later ops were saved for one rank, so an unknown size must be 1 only if it was declared so.
  Value WithoutOnes() const {
    Ints dropped;
    Dim ones_kept = 0;
    for (int64_t axis = 0; axis < x_.rank(); ++axis) {
      const int64_t size = x_.shape()[axis];
      const bool was_one = std::count(declared_ones_.begin(), declared_ones_.end(), axis) > 0;
      if (size == 1 || (size == Value::kUnknownSize && was_one)) {
        dropped.push_back(axis);
      } else if (size == Value::kUnknownSize) {
        ones_kept = ones_kept + Dim(Equal(x_.dim(axis).Tensor(g), 1));
      }
    }
    const Value squeezed = Squeeze(x_, dropped);
    if (ones_kept.Is(0)) return squeezed;
    return Cast(Assuming(AsNumber(squeezed), ones_kept, "an axis has size 1"), x_.dtype());
  }

  const Value x_ = Input("x");
  const Ints axes_ = InputInts("axis");
  const Ints declared_ones_ = Attr<Ints>("declared_ones", {});
};
P2O_MAPPER(SqueezeOp,
           Signature({"squeeze"}, {"x", "axis"}, {"out"},
                     "constant axes; the model fails when it runs if a named axis of unknown size "
                     "is not 1 (unless all sizes are 0), or if no axis is named and an unknown "
                     "size is 1"));

class UnsqueezeOp final : public Mapper {
 public:
  using Mapper::Mapper;

  // Paddle inserts the axes one after another; ONNX wants their places in the result.
  void Opset7() override {
    const Value x = Input("x");
    Ints places;
    for (int64_t axis : InputInts("axis")) {
      const int64_t rank = x.rank() + static_cast<int64_t>(places.size()) + 1;
      Require(axis >= -rank && axis < rank, "axis " + std::to_string(axis) + " is out of range");
      const int64_t place = axis < 0 ? axis + rank : axis;
      for (int64_t& earlier : places) earlier += earlier >= place;
      places.push_back(place);
    }
    Output("out", Unsqueeze(x, places));
  }
};
P2O_MAPPER(UnsqueezeOp, Signature({"unsqueeze"}, {"x", "axis"}, {"out"}, "constant axes"));

}  // namespace
}  // namespace p2o
