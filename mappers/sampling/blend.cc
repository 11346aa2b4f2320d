#include "sampling/blend.h"

#include <algorithm>

namespace p2o {
namespace {

constexpr int64_t kElementsPerTile = 1 << 19;

// The last tile takes the remainder.
Values SplitIntoTiles(const Value& x, int64_t axis, const Dim& size, int64_t count) {
  Graph& g = x.graph();
  const Dim each = size / count;
  Dims sizes(count, each);
  sizes.back() = size - each * (count - 1);
  if (count == 1 || size.known() || g.opset() >= 13) return Split(x, axis, sizes);
  Values tiles;
  for (int64_t i = 0; i < count; ++i) {
    const Dim begin = each * i;
    tiles.push_back(g.opset() >= 10 ? Slice(x, axis, begin, i + 1 < count ? each * (i + 1) : size)
                                    : Gather(x, Iota(g, sizes[i]) + begin.Tensor(g), axis));
  }
  return tiles;
}

}  // namespace

Taps Cross(const Taps& outer, const Taps& inner) {
  Taps taps;
  for (const Tap& a : outer) {
    for (const Tap& b : inner) taps.push_back({a.row + b.row, a.weight * b.weight});
  }
  return taps;
}

Tap JoinTaps(const Taps& taps, int64_t axis, int64_t position_axes) {
  Values rows, weights;
  for (const Tap& tap : taps) {
    rows.push_back(tap.row);
    weights.push_back(tap.weight);
  }
  const Value all_weights = Concat(weights, axis);
  const Dims dims = all_weights.dims();
  const Dims joined = {Product(Part(dims, 0, axis)), Product(Part(dims, axis, -position_axes)), -1};
  return {Reshape(Concat(rows, axis), joined), Reshape(all_weights, joined)};
}

Value FractionOrZero(const Value& keep, const Value& fraction) {
  if (keep.graph().Has("Where") || fraction.dtype() != DType::kFloat32) {
    return Where(keep, fraction, 0);
  }
  // Zero times NaN is NaN, but zero times whatever integer it is cast to is zero.
  constexpr double kOne = 1 << 30;
  const Value fixed_point = Cast(fraction * kOne, DType::kInt32) * Cast(keep, DType::kInt32);
  return Cast(fixed_point, DType::kFloat32) * (1 / kOne);
}

int64_t TileCount(const Dim& positions, const Dim& elements, int64_t most) {
  if (!positions.known()) return most;
  const Dim wanted = elements.known() ? CeilDiv(positions * elements, kElementsPerTile) : most;
  return std::max<int64_t>(1, std::min({wanted.number(), positions.number(), most}));
}

Values BlendRows(const Value& table, const Tap& taps, int64_t tiles, const Finish& finish) {
  const Dim slots = taps.row.dim(0), count = taps.row.dim(1), positions = taps.row.dim(2);
  const auto by_position = [&](const Value& x, const Dims& dims) {
    return SplitIntoTiles(Reshape(MoveAxis(x, 2, 0), dims), 0, positions, tiles);
  };
  const Values rows = by_position(taps.row, {positions, slots, count});
  const Values weights = by_position(taps.weight, {positions, slots, 1, count});
  Values finished;
  for (int64_t i = 0; i < tiles; ++i) {
    finished.push_back(finish(MatMul(weights[i], Gather(table, rows[i]))));
  }
  return finished;
}

Values BlendPatches(const Value& patches, const Taps& taps, int64_t tiles, const Finish& finish) {
  const Value all_weights = JoinTaps(taps, 1, taps[0].weight.rank() - 2).weight;
  const Dim slots = all_weights.dim(0), count = all_weights.dim(1), positions = all_weights.dim(2);
  const Values rows = SplitIntoTiles(Reshape(taps[0].row, {slots, -1}), 1, positions, tiles);
  const Values weights = SplitIntoTiles(Unsqueeze(all_weights, {2}), 3, positions, tiles);
  Values finished;
  for (int64_t i = 0; i < tiles; ++i) {
    const Value planes = Transpose(Gather(patches, rows[i]), {0, 2, 1});
    const Value pixels = Reshape(planes, {slots, count, patches.dim(1) / count, -1});
    finished.push_back(finish(Reduce("ReduceSum", pixels * weights[i], {1})));
  }
  return finished;
}

Value JoinChannelsFirst(const Values& tiles, const Dims& dims) {
  const Value all = Concat(tiles, 1);
  if (dims[0].Is(1)) return Reshape(all, dims);
  return MoveAxis(Reshape(all, Join({{dims[1], dims[0]}, Part(dims, 2)})), 1, 0);
}

}  // namespace p2o
