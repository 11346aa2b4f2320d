#include "core/mapper.h"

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

class Roll final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Require(shifts_.size() == std::max<size_t>(axes_.size(), 1),
            "its shifts do not match its axes");
    Value x = Input("x");
    if (axes_.empty()) x = Reshape(Rolled(Reshape(x, {-1}), 0, shifts_[0]), x.dims());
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
