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
      return Output("out", WithoutOnes());
    }
    std::set<int64_t> named;
    for (int64_t axis : axes_) named.insert(x_.Axis(axis));
    Ints dropped;
    for (int64_t axis = 0; axis < x_.rank(); ++axis) {
      const bool may_be_one = sizes[axis] == 1 || sizes[axis] == Value::kUnknownSize;
      if (may_be_one && (named.empty() || named.count(axis))) dropped.push_back(axis);
    }
    Output("out", Squeeze(x_, dropped));
  }

 private:
  // Which axes go is decided at run time. Below opset 13 ONNX infers a wrong rank for that Squeeze.
  Value WithoutOnes() const {
    if (g.opset() >= 13) return g.Op("Squeeze", {x_});
    const Value sizes = g.Op("Shape", {x_});
    return g.Op("Reshape", {x_, Gather(sizes, Squeeze(NonZero(sizes - 1), {0}))});
  }

  const Value x_ = Input("x");
  const Ints axes_ = InputInts("axis");
};
P2O_MAPPER(SqueezeOp, Signature({"squeeze"}, {"x", "axis"}, {"out"},
                                "constant axes; an axis of unknown size must be 1 if it is named, "
                                "and with no axes named it needs opset 9 and must not be 1"));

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
