// x[start:end:step, index, None] = value.

#include <numeric>

#include "core/mapper.h"
#include "tensor/span.h"

namespace p2o {
namespace {

class SliceAssignment : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  void Assign(const Value& value) {
    const size_t count = axes_.size();
    Require(starts_.size() == count && ends_.size() == count && steps_.size() == count,
            "its bounds do not match its axes");
    std::vector<Span> spans;
    Values enclosing = {x_};
    Dims region = x_.dims();
    for (size_t i = 0; i < count; ++i) {
      spans.push_back(Span::Of(x_.dim(axes_[i]), starts_[i], ends_[i], steps_[i]));
      enclosing.push_back(spans[i].Read(enclosing[i], axes_[i]));
      region[x_.Axis(axes_[i])] = spans[i].count;
      if (spans[i].count.Is(0)) return Output("out", x_);
    }
    Value part = Expand(WithAxesOfX(Cast(value, x_.dtype())), region);
    for (size_t i = count; i-- > 0;) part = spans[i].Write(enclosing[i], axes_[i], part);
    Output("out", part);
  }

  const Value x_ = Input("x");

 private:
  // The value is shaped for the indexed view, which lacks the dropped axes and has the new ones.
  Value WithAxesOfX(const Value& value) const {
    Ints dropped, added;
    int64_t view_rank = 0;
    for (int64_t axis = 0; axis <= x_.rank(); ++axis) {
      while (added.size() < new_axes_.size() &&
             (new_axes_[added.size()] <= axis || axis == x_.rank())) {
        added.push_back(view_rank++);
      }
      if (axis == x_.rank()) break;
      if (std::count(dropped_axes_.begin(), dropped_axes_.end(), axis)) {
        dropped.push_back(axis);
      } else {
        ++view_rank;
      }
    }
    Ints leading(std::abs(view_rank - value.rank()));
    std::iota(leading.begin(), leading.end(), 0);
    const Value view =
        value.rank() > view_rank ? Squeeze(value, leading) : Unsqueeze(value, leading);
    return Unsqueeze(Squeeze(view, added), dropped);
  }

  const Ints axes_ = Attr<Ints>("axes"), dropped_axes_ = Attr<Ints>("decrease_axes");
  const Ints new_axes_ = Attr<Ints>("none_axes");
  const Dims starts_ = InputDims("starts"), ends_ = InputDims("ends"), steps_ = InputDims("steps");
};

class SetValue final : public SliceAssignment {
 public:
  using SliceAssignment::SliceAssignment;

  void Opset7() override {
    const Ints shape = Attr<Ints>("shape");
    // Fractions are cut off as a cast does, and whole numbers keep all of their 64 bits.
    const Floats numbers = Attr<Floats>("values");
    const auto is_large = [](double number) { return std::abs(number) >= 0x1p53; };
    const bool needs_ints =
        x_.dtype() == DType::kInt64 && std::any_of(numbers.begin(), numbers.end(), is_large);
    Assign(needs_ints ? g.Constant(x_.dtype(), shape, Attr<Ints>("values"))
                      : g.Constant(x_.dtype(), shape, numbers));
  }
};
P2O_MAPPER(SetValue, Signature({"set_value"}, {"x", "starts", "ends", "steps"}, {"out"}));

class SetValueWithTensor final : public SliceAssignment {
 public:
  using SliceAssignment::SliceAssignment;

  void Opset7() override { Assign(Input("values")); }
};
P2O_MAPPER(SetValueWithTensor, Signature({"set_value_with_tensor"},
                                         {"x", "values", "starts", "ends", "steps"}, {"out"}));

}  // namespace
}  // namespace p2o
