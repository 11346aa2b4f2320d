#include "math/scanning.h"

#include "tensor/indexing.h"

namespace p2o {

Values Scan(const Values& items, int64_t axis, const Combining& combine) {
  Graph& g = items.at(0).graph();
  axis = items[0].Axis(axis);
  const Dim length = items[0].dim(axis);
  const Value own = Iota(g, length);
  const auto doubled = [&](const Values& totals, const Value& reach) {
    Values earlier;
    for (const Value& x : totals) earlier.push_back(Gather(x, Maximum(own - reach, 0), axis));
    Values merged = combine(earlier, totals);
    const Value is_complete = AlongAxis(Less(own, reach), axis, totals[0].rank());
    for (size_t i = 0; i < merged.size(); ++i) merged[i] = Where(is_complete, totals[i], merged[i]);
    return merged;
  };
  Values totals = items;
  if (length.known()) {
    for (int64_t reach = 1; reach < length.number() && reach <= INT64_MAX / 2; reach *= 2) {
      totals = doubled(totals, g.Scalar(DType::kInt64, reach));
    }
    return totals;
  }
  const auto pass = [&](const Value& /*iteration*/, Values carried) {
    const Value reach = carried.back();
    carried.pop_back();
    Values next = doubled(carried, reach);
    next.insert(next.begin(), Less(reach * 2, length));
    next.push_back(reach * 2);
    return next;
  };
  totals.push_back(g.Scalar(DType::kInt64, 1));
  totals = g.Loop(g.Scalar(DType::kInt64, 62), g.Scalar(DType::kBool, 1), totals, pass);
  totals.pop_back();
  return totals;
}

Value Reversed(const Value& x, int64_t axis) {
  const Dim length = x.dim(axis);
  return Gather(x, (length - 1).Scalar(x.graph()) - Iota(x.graph(), length), axis);
}

}  // namespace p2o
