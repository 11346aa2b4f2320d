#include "core/mapper.h"
#include "sampling/blend.h"

namespace p2o {
namespace {

// PaddleDetection's custom op. Its value is a table already, with a row per position and head, so
// it is gathered in place. One MatMul per query and head then adds up corners, points and levels.
class MsDeformableAttention final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Require(value_.rank() == 4 && shapes_.rank() == 2 && starts_.rank() == 1 &&
                locations_.rank() == 6 && attention_.rank() == 5,
            "its operands do not have the ranks of PaddleDetection's op");
    const Dim images = value_.dim(0), heads = value_.dim(2), width = value_.dim(3);
    const Dims dims = {images, attention_.dim(1), heads * width};
    const Dim queries = images * attention_.dim(1);
    if (queries.Is(0)) return Output("Out", Full(g, dims, value_.dtype(), 0));
    const Dim rows = images * value_.dim(1) * heads;
    Require(!rows.known() || rows.number() <= INT32_MAX, "its value has more than 2^31 rows");

    // Everything below broadcasts to [heads, levels, points, queries].
    const Value locations = QueriesLast(locations_), attention = QueriesLast(attention_);
    const Value map_height = PerLevel(Component(shapes_, 0, 1));
    const Value map_width = PerLevel(Component(shapes_, 1, 1));
    const Taps along_y = Neighbours(Component(locations, 1, 3), map_height, map_width * heads);
    const Taps along_x = Neighbours(Component(locations, 0, 3), map_width, Int32(heads));
    const Tap taps = JoinTaps(Cross(Cross({{FirstRows(), attention}}, along_y), along_x), 1, 1);

    const int64_t count = TileCount(queries, heads * taps.row.dim(1) * width, 32);
    const Values tiles = BlendRows(Reshape(value_, {-1, width}), taps, count,
                                   [](const Value& samples) { return samples; });
    Output("Out", Reshape(Concat(tiles, 0), dims));
  }

 private:
  Value Int32(const Dim& number) const { return number.Scalar(g, DType::kInt32); }
  static Value PerLevel(const Value& x) { return Unsqueeze(Cast(x, DType::kInt32), {1, 2}); }

  Value Component(const Value& x, int index, int64_t axis) const {
    return Gather(x, g.Scalar(DType::kInt64, index), axis);
  }

  // [images, queries, ...] -> [..., images * queries]
  static Value QueriesLast(const Value& x) {
    const Dims rest = Part(x.dims(), 2);
    return Reshape(Transpose(Reshape(x, {-1, Product(rest)}), {1, 0}), Join({rest, {-1}}));
  }

  // The row of the first pixel of each map.
  Value FirstRows() const {
    const Dim images = value_.dim(0), heads = value_.dim(2);
    const Value rows =
        PerLevel(starts_) * heads + Unsqueeze(Iota(g, heads, DType::kInt32), {1, 2, 3});
    if (images.Is(1)) return rows;
    const Value by_image = Iota(g, images, DType::kInt32) * (value_.dim(1) * heads);
    return rows + Reshape(Expand(Unsqueeze(by_image, {1}), {images, attention_.dim(1)}), {-1});
  }

  const Value value_ = Input("Value");
  const Value shapes_ = Input("SpatialShapes"), starts_ = Input("LevelIndex");
  const Value locations_ = Input("SamplingLocations"), attention_ = Input("AttentionWeights");
  const Ignored batching_ = Ignore("im2col_step", "tunes memory, not results");

  // The two taps along one axis of maps that have no border: one beyond the edge reads the first
  // pixel, with no weight.
  static Taps Neighbours(const Value& location, const Value& size, const Value& step) {
    const Value length = Cast(size, location.dtype());
    const Value at = location * length - 0.5, below = Floor(at);
    const Value touches = And(Greater(at, -1), Less(at, length));
    const Value has_first = And(touches, Greater(below, -1));
    const Value has_second = And(touches, Less(below, length - 1));
    const Value fraction = FractionOrZero(touches, at - below);
    const Value row = Cast(below, DType::kInt32) * step;
    return {
        {row * Cast(has_first, DType::kInt32), (1 - fraction) * Cast(has_first, at.dtype())},
        {(row + step) * Cast(has_second, DType::kInt32), fraction * Cast(has_second, at.dtype())}};
  }
};
P2O_MAPPER(MsDeformableAttention, Signature({"ms_deformable_attn"},
                                            {"Value", "SpatialShapes", "LevelIndex",
                                             "SamplingLocations", "AttentionWeights"},
                                            {"Out"}, "the value must be finite")
                                      .InFloat32());

}  // namespace
}  // namespace p2o
