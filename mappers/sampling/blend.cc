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

Tiles Tiles::InLoop(const Dim& positions, int64_t each) {
  Tiles tiles;
  tiles.positions_ = positions;
  tiles.each_ = each;
  return tiles;
}

// Known sizes get no Loop, because the runtimes that need fixed sizes mostly lack it.
bool Tiles::SuitLoop(Graph& g, const Dim& positions) {
  return !positions.known() && g.opset() >= 11 && g.HasFast("Loop") &&
         !g.HasQuirk("varying_loop_shapes") && !g.HasQuirk("data_dependent_shapes");
}

Values Tiles::Map(const std::vector<Whole>& wholes, int64_t axis,
                  const std::function<Value(const Values& tiles)>& f) const {
  if (count_ > 0) {
    std::vector<Values> tiles(count_);
    for (const Whole& whole : wholes) {
      const Values parts = Cut(whole.tensor, whole.axis);
      for (int64_t i = 0; i < count_; ++i) tiles[i].push_back(parts[i]);
    }
    Values results;
    for (const Values& tile : tiles) results.push_back(f(tile));
    return results;
  }
  Graph& g = *positions_.graph();
  const auto one_tile = [&](const Value& number, const Values&) -> Values {
    const Dim begin = Dim(number) * each_;
    Values tile;
    for (const auto& [tensor, own_axis] : wholes) {
      tile.push_back(Slice(tensor, own_axis, begin, begin + each_));
    }
    // The last tile is shorter, and a Loop stacks results of one shape.
    const Value result = f(tile);
    axis = result.Axis(axis);
    Dims missing(result.rank(), 0);
    missing[axis] = each_ - result.dim(axis);
    return {g.Scalar(DType::kBool, 1), Pad(result, Dims(result.rank(), 0), missing)};
  };
  const Dim trips = CeilDiv(positions_, each_);
  const Value stacked = g.Loop(trips.Scalar(g), {}, {}, one_tile).at(0);
  Dims dims;
  for (int64_t i = 1; i < stacked.rank(); ++i) {
    dims.push_back(i - 1 == axis ? trips * each_ : stacked.dim(i));
  }
  return {Slice(Reshape(MoveAxis(stacked, 0, axis), dims), axis, 0, positions_)};
}

Values Tiles::Cut(const Value& x, int64_t axis) const {
  if (count_ == 1) return {x};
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
  return tiles.Map({{taps.row, 0}, {Unsqueeze(taps.weight, {2}), 0}}, 0, [&](const Values& tile) {
    const Value samples = MatMul(tile[1], Gather(table, tile[0]));
    return finish ? finish(samples) : samples;
  });
}

Values BlendPlanes(const Value& table, bool patches, const Taps& taps, const Tiles& tiles,
                   const Finish& finish) {
  const Tap all = ConcatTaps(taps, 1);
  const Dim slots = all.weight.dim(0), count = all.weight.dim(1);
  const Dim channels = patches ? table.dim(1) / count : table.dim(1);
  const Value rows =
      patches ? Reshape(taps[0].row, {slots, -1}) : Reshape(all.row, {slots * count, -1});
  const Value weights = Reshape(all.weight, {slots, count, 1, -1});
  return tiles.Map({{rows, 1}, {weights, 3}}, -1, [&](const Values& tile) {
    const Value planes = Transpose(Gather(table, tile[0]), {0, 2, 1});
    const Value terms = Reshape(planes, {slots, count, channels, -1}) * tile[1];
    const Value samples = Reduce("ReduceSum", terms, {1});
    return finish ? finish(samples) : samples;
  });
}

Value JoinChannelsFirst(const Values& tiles, const Dims& dims) {
  const Value all = Concat(tiles, -1);
  if (dims[0].Is(1)) return Reshape(all, dims);
  // As a matrix first, so that the axis of an empty batch stays in place.
  const Value matrix = all.rank() == 2 ? all : Squeeze(all, {0});
  return MoveAxis(Reshape(matrix, Join({{dims[1], dims[0]}, Part(dims, 2)})), 1, 0);
}

}  // namespace p2o
