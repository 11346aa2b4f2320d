#include "core/mapper.h"
#include "math/precision.h"

namespace p2o {
namespace {

class CumSum final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    Deliver(g.Op("CumSum", {terms_, g.Scalar(DType::kInt64, axis_)},
                 {{"exclusive", exclusive_}, {"reverse", reverse_}}));
  }

  // Each step doubles the number of terms that a sum holds.
  void Opset7() override {
    const int64_t size = terms_.FixedSize(axis_, "the length of the summed axis");
    Value sums = exclusive_ ? Shifted(terms_, 1, size) : terms_;
    for (int64_t reach = 1; reach < size && reach <= INT64_MAX / 2; reach *= 2) {
      sums = sums + Shifted(sums, reach, size);
    }
    Deliver(sums);
  }

 private:
  Value Shifted(const Value& x, int64_t by, int64_t size) const {
    const Dims none(x.rank(), 0);
    Dims some = none;
    some[axis_] = by;
    if (reverse_) return Slice(Pad(x, none, some), axis_, by, INT64_MAX);
    return Slice(Pad(x, some, none), axis_, 0, size);
  }

  void Deliver(const Value& sums) {
    const Value out = Cast(sums, x_.dtype());
    Output("out", x_.rank() == 0 && !flatten_ ? Reshape(out, {}) : out);
  }

  const Value x_ = Input("x");
  const bool flatten_ = Attr<bool>("flatten");
  const bool exclusive_ = Attr<bool>("exclusive"), reverse_ = Attr<bool>("reverse");
  const Value terms_ = AsNumber(flatten_ || x_.rank() == 0 ? Reshape(x_, {-1}) : x_);
  const int64_t axis_ = terms_.Axis(Dim(Input("axis")).number());
};
P2O_MAPPER(CumSum, Signature({"cumsum"}, {"x", "axis"}, {"out"},
                             "a summed axis of unknown length needs opset 11")
                       .InFloat32());

}  // namespace
}  // namespace p2o
