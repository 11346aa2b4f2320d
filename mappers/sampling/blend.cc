#include "sampling/blend.h"

namespace p2o {
namespace {

Tap ConcatTaps(const Taps& taps, int64_t axis) {
  Values rows, weights;
  for (const Tap& tap : taps) {
    rows.push_back(tap.row);
    weights.push_back(tap.weight);
  }
  return {Concat(rows, axis), Concat(weights, axis)};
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
  const auto positions_first = [&](const Value& all) {
    const Dims dims = all.dims();
    const Dim slots = Product(Part(dims, 0, axis));
    const Dim count = Product(Part(dims, axis, all.rank() - position_axes));
    return Reshape(Transpose(Reshape(all, {slots * count, -1}), {1, 0}), {-1, slots, count});
  };
  const Tap all = ConcatTaps(taps, axis);
  return {positions_first(all.row), positions_first(all.weight)};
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

Tiles::Tiles(Graph& g, const Dim& positions, const Dim& elements, int64_t most, int64_t granule)
    : count_(most) {
  if (positions.known()) {
    const Dim cached = elements.known() ? g.tuning().tile_elements / Max(elements, 1) : 0;
    const Dim fewest = CeilDiv(Max(positions, 1), most);
    each_ = Max(cached / granule, CeilDiv(fewest, granule)) * granule;
    count_ = CeilDiv(Max(positions, 1), each_).number();
  } else if (g.HasQuirk("empty_split")) {
    count_ = 1;  // There may be fewer positions than tiles.
  } else {
    each_ = positions / count_;
    // What is rounded off goes to the last tile, so only up to a quarter is.
    const Dim excess = each_ % granule;
    if (granule > 1) each_ = each_ - excess * (1 - Min(excess * 4 / (each_ + 1), 1));
  }
  last_ = positions - each_ * (count_ - 1);
}

Values Tiles::Cut(const Value& x, int64_t axis) const {
  if (each_.known() || x.graph().opset() >= 13) {
    return Split(x, axis, Join({Dims(count_ - 1, each_), {last_}}));
  }
  // Split takes no run-time sizes here, and a Slice per tile would make the graph much larger.
  Graph& g = x.graph();
  const Dim most = each_ * (count_ - 1);
  // Below opset 10 neither does Slice. These indices serve every tensor that is cut alike.
  const Values parts = g.opset() >= 10 ? Split(x, axis, {most, last_})
                                       : Values{Gather(x, Iota(g, most), axis),
                                                Gather(x, Iota(g, last_) + most, axis)};
  Values tiles = SplitEvenly(parts[0], axis, count_ - 1);
  tiles.push_back(parts[1]);
  return tiles;
}

Value BlendAtOnce(const Value& table, const Taps& taps) {
  Values rows, pixels;
  for (const Tap& tap : taps) rows.push_back(tap.row);
  if (table.graph().HasQuirk("merged_gathers")) {
    pixels = SplitEvenly(Gather(table, Concat(rows, 0)), 0, rows.size());
  } else {
    for (const Value& row : rows) pixels.push_back(Gather(table, row));
  }
  Value sum;
  for (size_t i = 0; i < taps.size(); ++i) {
    const Value term = pixels[i] * Unsqueeze(taps[i].weight, {-1});
    sum = sum ? sum + term : term;
  }
  return sum;
}

Values BlendRows(const Value& table, const Tap& taps, const Tiles& tiles, const Finish& finish) {
  const Values rows = tiles.Cut(taps.row, 0), weights = tiles.Cut(Unsqueeze(taps.weight, {2}), 0);
  Values finished;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Value samples = MatMul(weights[i], Gather(table, rows[i]));
    finished.push_back(finish ? finish(samples) : samples);
  }
  return finished;
}

Values BlendPlanes(const Value& table, bool patches, const Taps& taps, const Tiles& tiles,
                   const Finish& finish) {
  const Tap all = ConcatTaps(taps, 1);
  const Dim slots = all.weight.dim(0), count = all.weight.dim(1);
  const Dim channels = patches ? table.dim(1) / count : table.dim(1);
  const Values rows = tiles.Cut(
      patches ? Reshape(taps[0].row, {slots, -1}) : Reshape(all.row, {slots * count, -1}), 1);
  const Values weights = tiles.Cut(Reshape(all.weight, {slots, count, 1, -1}), 3);
  Values finished;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Value planes = Transpose(Gather(table, rows[i]), {0, 2, 1});
    const Value terms = Reshape(planes, {slots, count, channels, -1}) * weights[i];
    const Value samples = Reduce("ReduceSum", terms, {1});
    finished.push_back(finish ? finish(samples) : samples);
  }
  return finished;
}

Value JoinChannelsFirst(const Values& tiles, const Dims& dims) {
  const Value all = Concat(tiles, -1);
  if (dims[0].Is(1)) return Reshape(all, dims);
  // As a matrix first, so that the axis of an empty batch stays in place.
  const Value matrix = all.rank() == 2 ? all : Squeeze(all, {0});
  return MoveAxis(Reshape(matrix, Join({{dims[1], dims[0]}, Part(dims, 2)})), 1, 0);
}

}  // namespace p2o
