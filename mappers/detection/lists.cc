#include "detection/lists.h"

namespace p2o {

Value Positions(const Value& mask) { return Squeeze(mask.graph().Op("NonZero", {mask}), {0}); }

Value IsNotEmpty(const Value& list) { return Greater(list.dim(0).Scalar(list.graph()), 0); }

Value Best(const Value& keys, int64_t most) {
  Graph& g = keys.graph();
  const Dim count = most < 0 ? keys.dim(0) : Min(keys.dim(0), most);
  if (count.Is(0)) return EmptyList(g, DType::kInt64);
  return g.Ops("TopK", {keys, count.Tensor(g)}, {{"axis", 0}}, 2)[1];
}

Value Leading(const Value& list, int64_t most) { return most < 0 ? list : Slice(list, 0, 0, most); }

Value EmptyList(Graph& g, DType dtype, const Ints& item_shape) {
  Ints shape = {0};
  shape.insert(shape.end(), item_shape.begin(), item_shape.end());
  return g.Constant(dtype, shape, Ints{});
}

Value CountOf(const Value& list) { return Cast(list.dim(0).Tensor(list.graph()), DType::kInt32); }

Value RunBounds(const Value& lengths) {
  Graph& g = lengths.graph();
  const Value steps = Concat({g.Int64s({0}), Cast(Reshape(lengths, {-1}), DType::kInt64)}, 0);
  return g.Op("CumSum", {steps, g.Scalar(DType::kInt64, 0)});
}

Values Collect(const Dim& count, const Values& empty,
               const std::function<Values(const Value& number)>& make) {
  Graph& g = empty.at(0).graph();
  if (count.Is(0)) return empty;
  if (count.Is(1)) return make(g.Scalar(DType::kInt64, 0));
  return g.Loop(count.Scalar(g), {}, empty, [&](const Value& number, const Values& so_far) {
    const Values made = make(number);
    Values next = {g.Scalar(DType::kBool, 1)};
    for (size_t i = 0; i < made.size(); ++i) next.push_back(Concat({so_far[i], made[i]}, 0));
    return next;
  });
}

Values CollectCounted(Graph& g, const Dim& count,
                      const std::function<Values(const Value& number)>& make) {
  if (count.Is(1)) {
    Values lists = make(g.Scalar(DType::kInt64, 0));
    const Dim rows(Clamp(lists.back(), 0, lists[0].dim(0)));
    for (size_t i = 0; i + 1 < lists.size(); ++i) lists[i] = Slice(lists[i], 0, 0, rows);
    lists.back() = Cast(rows.Tensor(g), DType::kInt32);
    return lists;
  }
  Values stacks = g.Loop(count.Scalar(g), {}, {}, [&](const Value& number, const Values&) {
    Values made = make(number);
    made.insert(made.begin(), g.Scalar(DType::kBool, 1));
    return made;
  });
  // What is known of the counts does not pass through a Loop, so their bounds are set again.
  const Dim length = stacks[0].dim(1);
  const Value rows = Clamp(Cast(Reshape(stacks.back(), {count}), DType::kInt32), 0, length);
  const Value real = Less(Iota(g, length, DType::kInt32), Unsqueeze(rows, {1}));
  const Value positions = Positions(Reshape(real, {-1}));
  for (size_t i = 0; i + 1 < stacks.size(); ++i) {
    const Dims dims = Join({{count * length}, Part(stacks[i].dims(), 2)});
    stacks[i] = Gather(Reshape(stacks[i], dims), positions);
  }
  stacks.back() = rows;
  return stacks;
}

Value IsReal(const Value& x, int64_t axis) {
  Graph& g = x.graph();
  return Less(Iota(g, g.WithPadding(x).dim(axis)), x.dim(axis));
}

Value CountTrue(const Value& flags, int64_t axis) {
  return Reduce("ReduceSum", Cast(flags, DType::kInt32), {axis});
}

Value BlockPositions(const Value& number, int64_t size, const Dim& length) {
  Graph& g = number.graph();
  const Value begin = number * size;
  return g.Op("Range", {begin, Minimum(begin + size, length), g.Scalar(DType::kInt64, 1)});
}

}  // namespace p2o
