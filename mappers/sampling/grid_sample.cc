#include "core/mapper.h"
#include "math/rounding.h"
#include "sampling/pixel_table.h"

namespace p2o {
namespace {

class GridSample final : public Mapper {
 public:
  explicit GridSample(const MapperContext& context) : Mapper(context) {
    Require((x_.rank() == 4 || x_.rank() == 5) && grid_.rank() == x_.rank(),
            "its operands are neither 4-D nor 5-D");
    Require(mode_ == "bilinear" || mode_ == "nearest", "its mode '" + mode_ + "' is unknown");
    Require(padding_ == "zeros" || padding_ == "border" || padding_ == "reflection",
            "its padding mode '" + padding_ + "' is unknown");
  }

  void Opset20() override { Native(); }

  void Opset16() override {
    Require(x_.rank() == 4, "GridSample takes 5-D operands from opset 20");
    Native();
  }

  void Opset7() override {
    const Dims dims = Join({Part(x_.dims(), 0, 2), Part(grid_.dims(), 1, -1)});
    const Dim positions = dims[0] * Product(Part(dims, 2));
    if (positions.Is(0)) return Output("out", Full(g, dims, x_.dtype(), 0));
    const PixelTable table(x_);
    const Dim channels = table.channels();
    const auto channels_first = [&](const Value& samples) {
      return Transpose(Reshape(samples, {-1, channels}), {1, 0});
    };
    const bool at_once = mode_ == "nearest" || g.tuning().in_one_piece;
    const Points points = Locate(at_once);
    Values tiles;
    if (mode_ == "nearest") {
      tiles = {channels_first(Gather(table.Rows(), table.RowAt(points)))};
    } else if (at_once) {
      tiles = {channels_first(BlendAtOnce(table.Rows(), table.Bilinear(points, NonFinite::kNaN)))};
    } else {
      const Taps taps = table.Bilinear(points, NonFinite::kNaN);
      const Tiles cut(g, positions, channels * static_cast<int64_t>(taps.size()),
                      g.tuning().most_grid_tiles);
      tiles = table.HasShortRows()
                  ? BlendPlanes(table.Rows(), false, taps, cut)
                  : BlendRows(table.Rows(), JoinTaps(taps, 1, 2), cut, channels_first);
    }
    Output("out", JoinChannelsFirst(tiles, dims));
  }

  bool Prefers(int rung) const override { return rung == 7 || g.HasFast("GridSample"); }

 private:
  void Native() {
    Require(mode_ != "nearest" || !halves_away_, "GridSample rounds halves to even");
    Require(mode_ != "nearest" || padding_ != "reflection" || align_corners_,
            "GridSample rounds before it reflects, which breaks ties another way");
    // Beyond these bounds the result does not change.
    const bool bounded = padding_ != "reflection" && g.HasQuirk("far_grid");
    const Value grid = bounded ? Clamp(grid_, -4, 4) : grid_;
    const std::string mode = mode_ == "bilinear" && g.opset() >= 20 ? "linear" : mode_;
    Output("out",
           g.Op("GridSample", {x_, grid},
                {{"mode", mode}, {"padding_mode", padding_}, {"align_corners", align_corners_}}));
  }

  // Each coordinate is [images, points] if `flat_points`, and else [1, 1, images, points].
  Points Locate(bool flat_points) const {
    const Dims sizes = Part(x_.dims(), 2);
    const auto axes = static_cast<int64_t>(sizes.size());
    const Value flat = Reshape(grid_, {grid_.dim(0), Product(Part(grid_.dims(), 1, -1)), axes});
    const Values x_first = SplitEvenly(MoveAxis(flat, 2, 0), 0, axes);
    Points points;
    for (int64_t axis = 0; axis < axes; ++axis) {
      const Value part = x_first[axes - 1 - axis];
      const Value at =
          InPixels(flat_points ? Squeeze(part, {0}) : Unsqueeze(part, {0}), sizes[axis]);
      points.coordinates.push_back(mode_ == "nearest" ? Nearest(at, sizes[axis]) : at);
    }
    points.plane = Unsqueeze(Iota(g, x_.dim(0), DType::kInt32), {1});
    points.inside = Touches(points.coordinates, sizes);
    return points;
  }

  Value Nearest(const Value& at, const Dim& size) const {
    if (!halves_away_) return RoundHalfToEven(at);
    const Value rounded = RoundHalfAwayFromZero(at);
    if (!is_older_ || x_.rank() == 4) return rounded;
    // That 5-D kernel tests the bounds before it rounds.
    return Where(Not(Or(Less(at, 0), Greater(at, size - 1))), rounded, -1);
  }

  // Step for step in Paddle's arithmetic, on which the ties of `nearest` depend.
  Value InPixels(const Value& normalized, const Dim& size) const {
    const Value span = (align_corners_ ? size - 1 : size).Scalar(g, x_.dtype());
    Value at = (normalized + 1) * (span * 0.5);
    if (!align_corners_) at = at - 0.5;
    if (padding_ == "zeros") return at;
    if (padding_ == "reflection") {
      const Value period = Maximum(span * 2, 1);
      const Value distance = Abs(align_corners_ ? at : at + 0.5);
      const Value phase = distance - Floor(distance / period) * period;
      at = Minimum(phase, period - phase);
      if (!align_corners_) at = at - 0.5;
    }
    return Clamp(at, 0, size - 1);
  }

  const Value x_ = Input("x"), grid_ = Input("grid");
  const std::string mode_ = Attr<std::string>("mode");
  const std::string padding_ = Attr<std::string>("padding_mode");
  const bool align_corners_ = Attr<bool>("align_corners");
  const bool is_older_ = Attr<bool>("older_kernel", false);  // Before Paddle 3.2.
  const bool halves_away_ = Attr<bool>("halves_away_from_zero", is_older_);
};
P2O_MAPPER(
    GridSample,
    Signature({"grid_sample"}, {"x", "grid"}, {"out"},
              "where the grid is NaN or infinite, ONNX GridSample gives a "
              "number and Paddle may give NaN; nearest in a file from before Paddle 3.2 never "
              "uses GridSample")
        .InFloat32());

}  // namespace
}  // namespace p2o
