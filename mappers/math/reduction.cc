#include "math/reduction.h"

#include <set>

#include "math/precision.h"

namespace p2o {

Ints AxesFrom(int64_t first, const Value& x) {
  Ints axes;
  for (int64_t axis = first; axis < x.rank(); ++axis) axes.push_back(axis);
  return axes;
}

Ints ReducedAxes(const Value& x, const Ints& given, bool all) {
  if (all || given.empty() || x.rank() == 0) return AxesFrom(0, x);
  std::set<int64_t> axes;
  for (int64_t axis : given) axes.insert(x.Axis(axis));
  return {axes.begin(), axes.end()};
}

Value PNorm(const Value& x, double order, const Ints& axes, bool keep_dims) {
  Graph& g = x.graph();
  const auto sum = [&](const Value& terms) { return Reduce("ReduceSum", terms, axes, keep_dims); };
  const auto power = [&](const Value& base, double exponent) {
    return g.Op("Pow", {base, g.Scalar(x.dtype(), exponent)});
  };
  if (order == 0) return sum(Cast(Not(Equal(x, 0)), x.dtype()));
  if (order == 1) return sum(Abs(x));
  if (order == 2) return Sqrt(sum(x * x));
  // The maximum of nothing is -inf, and its norm 0.
  if (order == kInfinity) return Relu(Reduce("ReduceMax", Abs(x), axes, keep_dims));
  if (order == -kInfinity) return Reduce("ReduceMin", Abs(x), axes, keep_dims);
  return power(sum(power(Abs(x), order)), 1 / static_cast<float>(order));  // As Paddle rounds it.
}

}  // namespace p2o
