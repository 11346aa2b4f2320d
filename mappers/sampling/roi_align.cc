#include "core/mapper.h"
#include "sampling/box_images.h"
#include "sampling/pixel_table.h"

namespace p2o {
namespace {

// Along one axis, in feature pixels: where each box starts, and the length of its bins.
struct Bins {
  Value start, length;
};

class RoiAlign final : public Mapper {
 public:
  explicit RoiAlign(const MapperContext& context) : Mapper(context) {
    Require(x_.rank() == 4 && boxes_.rank() == 2 && IsFloat(x_.dtype()),
            "it takes a 4-D float input and 2-D boxes");
    Require(pooled_[0] >= 1 && pooled_[1] >= 1, "its output size is not positive");
    Require(boxes_num_ || x_.dim(0).Is(1),
            "without boxes_num, only a batch of one image tells which image a box is in");
  }

  void Opset16() override {
    Native({{"coordinate_transformation_mode", aligned_ ? "half_pixel" : "output_half_pixel"}});
  }

  // Each box has its own number of samples, so they are pooled one at a time.
  void Opset11() override {
    Require(IsAdaptive() && (aligned_ || !g.Has("RoiAlign")), "a simpler form is exact");
    if (boxes_.dim(0).Is(0)) return Output("out", Full(g, OutputDims(), x_.dtype(), 0));
    const PixelTable table(x_);
    const Value rows = table.Rows(), images = Images();
    const Bins y = BinsAlong(0), x = BinsAlong(1);
    const auto counts = [](const Bins& bins) {
      return Cast(Maximum(Ceil(bins.length), 1), DType::kInt64);
    };
    const Value counts_y = counts(y), counts_x = counts(x);
    const auto pool_box = [&](const Value& iteration, const Values&) -> Values {
      const auto own = [&](const Value& all) { return Gather(all, iteration); };
      const Tap taps =
          BinTaps(table, own(images), {own(y.start), own(y.length)}, {own(x.start), own(x.length)},
                  {Dim(own(counts_y)), Dim(own(counts_x))});
      return {g.Scalar(DType::kBool, 1), Transpose(Squeeze(Blend(rows, taps), {0, 2}), {1, 0})};
    };
    const Value pooled = g.Loop(boxes_.dim(0).Scalar(g), {}, {}, pool_box).at(0);
    Output("out", NaNForEmptyBoxes(Reshape(pooled, OutputDims())));
  }

  void Opset10() override {
    Require(g.opset() < 16, "RoiAlign's default mode changes at opset 16");
    Require(!aligned_, "RoiAlign widens boxes of less than a pixel below opset 16");
    Native({});
  }

  void Opset7() override {
    Require(!IsAdaptive(), "adaptive sampling needs ONNX Loop, as of opset 11, or RoiAlign");
    const Dim boxes = boxes_.dim(0), bins = Dim(pooled_[0]) * pooled_[1];
    if (boxes.Is(0)) return Output("out", Full(g, OutputDims(), x_.dtype(), 0));
    const PixelTable table(x_);
    const Tap taps = BinTaps(table, Images(), BinsAlong(0), BinsAlong(1), {ratio_, ratio_});
    const Tiles cut(boxes, bins * taps.row.dim(2) * table.channels(), boxes.known() ? 128 : 64);
    // Flat, or onnxruntime merges the tiles' Transposes into one, which needs a third copy.
    const auto channels_first = [](const Value& pooled) {
      return Reshape(MoveAxis(pooled, 3, 1), {-1});
    };
    const Values tiles = BlendRows(table.Rows(), taps, cut, channels_first);
    Output("out", Reshape(Concat(tiles, 0), OutputDims()));
  }

 private:
  bool IsAdaptive() const { return ratio_ <= 0; }
  Dims OutputDims() const { return {boxes_.dim(0), x_.dim(1), pooled_[0], pooled_[1]}; }
  Value Images() const { return Cast(ImageOfEachBox(boxes_, boxes_num_), DType::kInt32); }

  void Native(Attributes attributes) {
    attributes.insert(attributes.end(), {{"output_height", pooled_[0]},
                                         {"output_width", pooled_[1]},
                                         {"sampling_ratio", std::max<int64_t>(ratio_, 0)},
                                         {"spatial_scale", scale_}});
    const Value images = ImageOfEachBox(boxes_, boxes_num_);
    Output("out", NaNForEmptyBoxes(g.Op("RoiAlign", {x_, boxes_, images}, attributes)));
  }

  // Along y (0) or x (1).
  Bins BinsAlong(int64_t axis) const {
    const Value corners = aligned_ ? boxes_ * scale_ - 0.5 : boxes_ * scale_;
    const Value start = Gather(corners, g.Scalar(DType::kInt64, 1 - axis), 1);
    const Value size = Gather(corners, g.Scalar(DType::kInt64, 3 - axis), 1) - start;
    return {start, (aligned_ ? size : Maximum(size, 1)) / pooled_[axis]};
  }

  // Adaptive sampling gives an aligned box of no area no samples, and Paddle divides by their
  // count.
  Value NaNForEmptyBoxes(const Value& pooled) const {
    if (!IsAdaptive() || !aligned_) return pooled;
    const Value samples = Ceil(BinsAlong(0).length) * Ceil(BinsAlong(1).length);
    return pooled * Unsqueeze(samples / samples, {1, 2, 3});
  }

  // [bins, samples, boxes], or [bins, samples] for the 0-D bins of one box.
  Value SamplesAlong(int64_t axis, const Bins& bins, const Dim& count) const {
    const Value within = (Iota(g, count, x_.dtype()) + 0.5) / count;
    const Value steps = Unsqueeze(Iota(g, pooled_[axis], x_.dtype()), {1}) + within;
    return bins.start + bins.length * (bins.start.rank() == 0 ? steps : Unsqueeze(steps, {2}));
  }

  // [boxes, bins, taps], for `counts` samples per bin along y and x. A sample up to a pixel away
  // from the map is moved onto its edge. One farther away is zero, and still counts in the mean.
  Tap BinTaps(const PixelTable& table, const Value& images, const Bins& y, const Bins& x,
              const Dims& counts) const {
    Points points = {{Unsqueeze(SamplesAlong(0, y, counts[0]), {1, 3}),
                      Unsqueeze(SamplesAlong(1, x, counts[1]), {0, 2})},
                     images,
                     {}};
    for (int64_t axis : {0, 1}) {
      Value& at = points.coordinates[axis];
      const Value near = And(GreaterOrEqual(at, -1), LessOrEqual(at, x_.dim(2 + axis)));
      points.inside = points.inside ? And(points.inside, near) : near;
      at = Clamp(at, 0, x_.dim(2 + axis) - 1);
    }
    const Value share = 1 / Product(counts).Scalar(g, x_.dtype());
    return JoinTaps(table.Bilinear(points, NonFinite::kNaN, share), 2, images.rank());
  }

  const Value x_ = Input("x"), boxes_ = Input("boxes"), boxes_num_ = OptionalInput("boxes_num");
  const Ints pooled_ = {Attr<int64_t>("pooled_height"), Attr<int64_t>("pooled_width")};
  const double scale_ = Attr<double>("spatial_scale");
  const int64_t ratio_ = Attr<int64_t>("sampling_ratio");
  const bool aligned_ = Attr<bool>("aligned");
};
P2O_MAPPER(RoiAlign, Signature({"roi_align"}, {"x", "boxes", "boxes_num"}, {"out"},
                               "adaptive sampling needs opset 11, or 10 if not aligned")
                         .InFloat32());

}  // namespace
}  // namespace p2o
