#include "core/mapper.h"
#include "tensor/indexing.h"

namespace p2o {
namespace {

class SqueezeOp final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    if (x_.rank() == 0) return Output("out", x_);
    const Ints& sizes = x_.shape();
    if (axes_.empty() && std::count(sizes.begin(), sizes.end(), Value::kUnknownSize) > 0) {
      g.Warn(
          "it names no axis, so the export takes it that no axis of unknown size is 1; name the "
          "axes, or fix the sizes with input_shapes");
      return Output("out", WithoutOnes());
    }
    std::set<int64_t> named;
    for (int64_t axis : axes_) named.insert(x_.Axis(axis));
    Ints dropped;
    for (int64_t axis = 0; axis < x_.rank(); ++axis) {
      const bool may_be_one = sizes[axis] == 1 || sizes[axis] == Value::kUnknownSize;
      if (may_be_one && (named.empty() || named.count(axis))) dropped.push_back(axis);
    }
    for (int64_t axis : dropped) {
      if (sizes[axis] != Value::kUnknownSize) continue;
      g.Warn("the size of axis " + std::to_string(axis) +
             " is unknown, and the export takes it to be 1. Paddle would keep an axis of another "
             "size, which ONNX cannot; fix the sizes with input_shapes to be sure");
    }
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

  // Which axes go is decided at run time. Below opset 13 ONNX infers a wrong rank for that Squeeze.
  Value WithoutOnes() const {
    if (g.opset() >= 13) return g.Op("Squeeze", {x_});
    const Value sizes = g.Op("Shape", {x_});
    return g.Op("Reshape", {x_, Gather(sizes, Squeeze(NonZero(sizes - 1), {0}))});
  }

  const Value x_ = Input("x");
  const Ints axes_ = InputInts("axis");
};
P2O_MAPPER(
    SqueezeOp,
    Signature({"squeeze"}, {"x", "axis"}, {"out"},
              "constant axes; with a warning, an axis of unknown size must be 1 if it is named (or "
              "all sizes 0), and with no axes named it needs opset 9 and must not be 1"));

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
