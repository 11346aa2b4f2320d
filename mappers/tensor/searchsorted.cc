#include "core/mapper.h"
#include "math/precision.h"
#include "tensor/sorting.h"

namespace p2o {
namespace {

// A binary search, which finds one bit of each position at a time, from the highest.
class SearchSorted final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Ints steps;
    const int64_t longest = length_.known() ? length_.number() : INT32_MAX;
    for (int64_t left = longest; left > 0; left /= 2) steps.push_back(int64_t{1} << steps.size());
    Value found = Full(g, values_.dims(), DType::kInt64, 0);
    if (length_.known()) {
      for (size_t i = steps.size(); i-- > 0;) found = Advanced(found, Dim(steps[i]).Scalar(g));
    } else {
      const Value all = g.Int64s(steps);
      const Value count = Reduce("ReduceSum", Cast(Less(all, length_ + 1), DType::kInt64), {0});
      const auto pass = [&](const Value& iteration, const Values& carried) -> Values {
        return {g.Scalar(DType::kBool, 1),
                Advanced(carried[0], Gather(all, count - 1 - iteration))};
      };
      found = g.Loop(count, {}, {found}, pass)[0];
    }
    // Paddle puts NaN and both infinities last.
    if (IsFloat(values_.dtype())) found = Where(Less(Abs(values_), kInfinity), found, length_);
    Output("out", Attr<bool>("out_int32") ? Cast(found, DType::kInt32) : found);
  }

 private:
  Value Advanced(const Value& found, const Value& step) const {
    const Value further = Minimum(found + step, length_);
    const Value passed =
        sorted_.rank() == 1 ? Gather(sorted_, further - 1) : TakeAlong(sorted_, further - 1, -1);
    return Where(right_ ? Not(Less(values_, passed)) : Less(passed, values_), further, found);
  }

  // As C++ compares them.
  DType CommonDType() const {
    for (DType dtype : {DType::kFloat64, DType::kFloat32, DType::kInt64}) {
      if (Input("sorted").dtype() == dtype || Input("values").dtype() == dtype) return dtype;
    }
    return Input("values").dtype();
  }

  const Value sorted_ = Cast(Input("sorted"), CommonDType());
  const Value values_ = Cast(Input("values"), CommonDType());
  const Dim length_ = sorted_.dim(-1);
  const bool right_ = Attr<bool>("right");
};
P2O_MAPPER(SearchSorted, Signature({"searchsorted"}, {"sorted", "values"}, {"out"},
                                   "a sequence of unknown length needs Loop, from opset 11")
                             .InFloat32());

}  // namespace
}  // namespace p2o
