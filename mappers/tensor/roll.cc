#include "core/mapper.h"
#include "tensor/indexing.h"

namespace p2o {
namespace {

Value Rolled(const Value& x, int64_t axis, const Dim& shift) {
  const Dim size = x.dim(axis), period = Max(size, 1);
  const Dim cut = (period - shift % period) % period;
  if (cut.Is(0)) return x;
  if (cut.known()) return Concat({Slice(x, axis, cut, size), Slice(x, axis, 0, cut)}, axis);
  // Unlike two slices, a Gather leaves the size of the axis known.
  const Value ahead = Iota(x.graph(), size) + cut;
  return Gather(x, ahead - ahead / period * period, axis);
}

// With several unknown sizes, Reshape would misread one that is 0 at run time.
Value ShapedLike(const Value& flat, const Value& x) {
  const Ints& sizes = x.shape();
  if (std::count(sizes.begin(), sizes.end(), Value::kUnknownSize) < 2) {
    return Reshape(flat, x.dims());
  }
  Value positions = AlongAxis(Iota(x.graph(), x.dim(0)), 0, x.rank());
  for (int64_t axis = 1; axis < x.rank(); ++axis) {
    positions = positions * x.dim(axis) + AlongAxis(Iota(x.graph(), x.dim(axis)), axis, x.rank());
  }
  return Gather(flat, positions);
}

class Roll final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Require(shifts_.size() == std::max<size_t>(axes_.size(), 1),
            "its shifts do not match its axes");
    Value x = Input("x");
    if (axes_.empty()) x = ShapedLike(Rolled(Reshape(x, {-1}), 0, shifts_[0]), x);
    for (size_t i = 0; i < axes_.size(); ++i) x = Rolled(x, axes_[i], shifts_[i]);
    Output("out", x);
  }

 private:
  const Dims shifts_ = InputDims("shifts");
  const Ints axes_ = Attr<Ints>("axis");
};
P2O_MAPPER(Roll, Signature({"roll"}, {"x", "shifts"}, {"out"}));

}  // namespace
}  // namespace p2o
