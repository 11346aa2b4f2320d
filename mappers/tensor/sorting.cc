#include "tensor/sorting.h"

#include "math/precision.h"
#include "tensor/indexing.h"

namespace p2o {

Values FirstInOrder(const Value& x, const Dim& count, int64_t axis, bool largest) {
  Graph& g = x.graph();
  if (x.rank() == 0) return {x, g.Scalar(DType::kInt64, 0)};
  axis = x.Axis(axis);
  if (g.opset() >= 11) {
    const Values found =
        g.Ops("TopK", {AsNumber(x), count.Tensor(g)}, {{"axis", axis}, {"largest", largest}}, 2);
    return {Cast(found[0], x.dtype()), found[1]};
  }
  Require(x.dtype() == DType::kFloat32, "below opset 11 only float32 can be sorted");
  Values inputs = {largest ? x : -x};
  Attributes attributes = {{"axis", axis}};
  if (g.opset() == 10) {
    inputs.push_back(count.Tensor(g));
  } else {
    attributes.emplace_back("k", count.number());
  }
  const Values found = g.Ops("TopK", inputs, attributes, 2);
  return {largest ? found[0] : -found[0], found[1]};
}

Value TakeAlong(const Value& x, const Value& indices, int64_t axis) {
  Graph& g = x.graph();
  if (g.Has("GatherElements"))
    return g.Op("GatherElements", {x, indices}, {{"axis", x.Axis(axis)}});
  return Gather(Reshape(x, {-1}), FlatPositionsAlong(x, indices, axis));
}

}  // namespace p2o
