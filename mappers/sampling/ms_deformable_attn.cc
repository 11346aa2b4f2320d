#include "core/mapper.h"
#include "sampling/blend.h"

namespace p2o {
namespace {

// [images, queries, ...] -> [..., images * queries]
Value QueriesLast(const Value& x) {
  const Dims rest = Part(x.dims(), 2);
  return Reshape(Transpose(Reshape(x, {-1, Product(rest)}), {1, 0}), Join({rest, {-1}}));
}

// [images, n, heads, ...] -> [images * heads, n, 1, ...]
Value HeadsAsImages(const Value& x) {
  const Dims dims = x.dims();
  return Reshape(MoveAxis(x, 2, 1), Join({{dims[0] * dims[2], dims[1], 1}, Part(dims, 3)}));
}

// The two taps along one axis. The maps have no border, so a tap beyond the edge reads the first
// pixel, with no weight.
Taps Neighbours(const Value& location, const Value& size, const Operand& step) {
  const Value length = Cast(size, location.dtype());
  const Value at = location * length - 0.5, below = Floor(at);
  const Value touches = And(Greater(at, -1), Less(at, length));
  const Value fraction = FractionOrZero(touches, at - below);
  const Value row = Cast(below, DType::kInt32) * step;
  const auto tap = [&](const Value& pixel, const Value& weight, const Value& exists) -> Tap {
    const Value counts = And(touches, exists);
    return {pixel * Cast(counts, DType::kInt32), weight * Cast(counts, weight.dtype())};
  };
  return {tap(row, 1 - fraction, Greater(below, -1)),
          tap(row + step, fraction, Less(below, length - 1))};
}

// PaddleDetection's custom op. Its value is a table already, with a row per position and head. One
// MatMul per query and head adds up corners, points and levels.
class MsDeformableAttention final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Require(value_.rank() == 4 && shapes_.rank() == 2 && starts_.rank() == 1 &&
                locations_.rank() == 6 && attention_.rank() == 5,
            "its operands do not have the ranks of PaddleDetection's op");
    const Dim images = value_.dim(0), heads = value_.dim(2), width = value_.dim(3);
    const Dim queries = attention_.dim(1), rows = images * value_.dim(1) * heads;
    Require(!rows.known() || rows.number() <= INT32_MAX, "its value has more than 2^31 rows");
    const Dims dims = {images, queries, heads * width};
    if (Product(dims).Is(0)) return Output("Out", Full(g, dims, value_.dtype(), 0));
    if (g.tuning().in_one_piece) return Output("Out", Reshape(AttendAtOnce(), dims));
    if (!ReadsEachRowOften()) {
      return Output("Out", Reshape(Attend(value_, locations_, attention_), dims));
    }
    // Copying the value pays here, because the maps of one head stay in cache.
    const Value by_head =
        Attend(HeadsAsImages(value_), HeadsAsImages(locations_), HeadsAsImages(attention_));
    Output("Out", Reshape(MoveAxis(Reshape(by_head, {images, heads, queries, width}), 1, 2), dims));
  }

 private:
  // True of an encoder, which has a query per position. A decoder has a fixed few.
  bool ReadsEachRowOften() const {
    const Dim queries = attention_.dim(1), positions = value_.dim(1);
    return !queries.known() || (positions.known() && queries.number() > positions.number() / 4);
  }

  // The four corners of each point. `first_row` is that of the point's image and head. The levels'
  // numbers are viewed with the sizes `per_level`.
  Taps Corners(const Value& first_row, const Dim& heads, const Value& x, const Value& y,
               const Value& attention, const Dims& per_level) const {
    const auto viewed = [&](const Value& numbers) {
      return Reshape(Cast(numbers, DType::kInt32), per_level);
    };
    const Values sizes = SplitEvenly(shapes_, 1, 2);
    const Value height = viewed(sizes[0]), width = viewed(sizes[1]);
    const Taps along_y = Neighbours(y, height, width * heads),
               along_x = Neighbours(x, width, heads);
    return Cross(Cross({{viewed(starts_) * heads + first_row, attention}}, along_y), along_x);
  }

  // [images * queries * heads, width]
  Value AttendAtOnce() const {
    const Dim images = value_.dim(0), heads = value_.dim(2);
    const Dims points = {images * attention_.dim(1) * heads, attention_.dim(3), attention_.dim(4)};
    const Value by_image = Iota(g, images, DType::kInt32) * (value_.dim(1) * heads);
    const Value first_row = Expand(Unsqueeze(by_image, {1, 2}) + Iota(g, heads, DType::kInt32),
                                   Part(attention_.dims(), 0, 3));
    const Values xy = SplitEvenly(Reshape(locations_, Join({points, {2}})), 3, 2);
    const Taps taps = Corners(Reshape(first_row, {-1, 1, 1}), heads, Squeeze(xy[0], {3}),
                              Squeeze(xy[1], {3}), Reshape(attention_, points), {-1, 1});
    return Reduce("ReduceSum", BlendAtOnce(Reshape(value_, {-1, value_.dim(3)}), taps), {1, 2});
  }

  // [images * queries, heads, 1, width]
  Value Attend(const Value& value, const Value& locations, const Value& attention) const {
    const Dim images = value.dim(0), heads = value.dim(2), width = value.dim(3);
    // Everything broadcasts to [heads, levels, points, images * queries].
    Value first_row = Unsqueeze(Iota(g, heads, DType::kInt32), {1, 2, 3});
    if (!images.Is(1)) {
      const Value by_image = Iota(g, images, DType::kInt32) * (value.dim(1) * heads);
      first_row =
          first_row + Reshape(Expand(Unsqueeze(by_image, {1}), {images, attention.dim(1)}), {-1});
    }
    const Values xy = SplitEvenly(QueriesLast(locations), 3, 2);
    const Tap taps = JoinTaps(Corners(first_row, heads, Squeeze(xy[0], {3}), Squeeze(xy[1], {3}),
                                      QueriesLast(attention), {-1, 1, 1}),
                              1, 1);
    const Dim queries = images * attention.dim(1);
    const Tiles cut(g, queries, heads * taps.row.dim(2) * width, MostBoxTiles(g, queries));
    return Concat(BlendRows(Reshape(value, {-1, width}), taps, cut), 0);
  }

  const Value value_ = Input("Value");
  const Value shapes_ = Input("SpatialShapes"), starts_ = Input("LevelIndex");
  const Value locations_ = Input("SamplingLocations"), attention_ = Input("AttentionWeights");
  const Ignored batching_ = Ignore("im2col_step", "tunes memory, not results");
};
P2O_MAPPER(MsDeformableAttention, Signature({"ms_deformable_attn"},
                                            {"Value", "SpatialShapes", "LevelIndex",
                                             "SamplingLocations", "AttentionWeights"},
                                            {"Out"}, "the value must be finite")
                                      .InFloat32());

}  // namespace
}  // namespace p2o
