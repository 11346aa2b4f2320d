#include "core/mapper.h"
#include "sampling/box_images.h"
#include "sampling/pixel_table.h"

namespace p2o {
namespace {

// Along one axis, in feature pixels: where each box starts, and the length of its bins.
struct Bins {
  Value start, length;
};

// Along one axis: the pixels that each box's adaptive samples touch.
struct Window {
  Value begin, end;
  Value samples;  // [boxes, bins, samples, 1], counted from `begin`. -1 touches no pixel.
  Value counts;   // Of each box's samples per bin.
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

  // Each box has its own number of samples, so they are pooled one at a time. Adaptive samples
  // touch every pixel of a box, so its pixels are cropped and multiplied by one matrix per axis.
  void Opset11() override {
    Require(IsAdaptive() && (aligned_ || !g.Has("RoiAlign")), "a simpler form is exact");
    if (boxes_.dim(0).Is(0)) return Output("out", Full(g, OutputDims(), x_.dtype(), 0));
    const Dim channels = x_.dim(1);
    const Value lines = Reshape(MoveAxis(x_, 1, 3), {-1, x_.dim(3), channels});
    const Window y = WindowAlong(0), x = WindowAlong(1);
    const Value top = ImageOfEachBox(boxes_, boxes_num_) * x_.dim(2);
    const Value begins = Stack({y.begin + top, x.begin}, 1), ends = Stack({y.end + top, x.end}, 1);
    const auto pool_box = [&](const Value& box, const Values&) -> Values {
      const Value crop = g.Op("Slice", {lines, Gather(begins, box), Gather(ends, box)});
      const Value narrow = MatMul(PixelWeights(x, box, crop.dim(1)), crop);
      const Value pooled =
          MatMul(PixelWeights(y, box, crop.dim(0)), Reshape(narrow, {-1, channels * pooled_[1]}));
      return {g.Scalar(DType::kBool, 1), Transpose(Reshape(pooled, {-1, channels}), {1, 0})};
    };
    Output("out", Reshape(g.Loop(boxes_.dim(0).Scalar(g), {}, {}, pool_box).at(0), OutputDims()));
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
    const Tap taps = BinTaps(table);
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

  // [bins, samples, boxes], for `count` samples per bin of which `most` are placed.
  Value SamplesAlong(int64_t axis, const Bins& bins, const Operand& count, const Dim& most) const {
    const Value within = Unsqueeze(Iota(g, most, x_.dtype()) + 0.5, {1}) / count;
    const Value steps = Unsqueeze(Iota(g, pooled_[axis], x_.dtype()), {1, 2}) + within;
    return bins.start + bins.length * steps;
  }

  // A sample up to a pixel away from the map is moved onto its edge. One farther away is zero, and
  // still counts in the mean.
  Value IsNear(const Value& at, int64_t axis) const {
    return And(GreaterOrEqual(at, -1), LessOrEqual(at, x_.dim(2 + axis)));
  }
  Value OntoMap(const Value& at, int64_t axis) const { return Clamp(at, 0, x_.dim(2 + axis) - 1); }

  // [boxes, bins, taps], for a fixed ratio.
  Tap BinTaps(const PixelTable& table) const {
    const Value y = Unsqueeze(SamplesAlong(0, BinsAlong(0), ratio_, ratio_), {1, 3});
    const Value x = Unsqueeze(SamplesAlong(1, BinsAlong(1), ratio_, ratio_), {0, 2});
    const Points points = {{OntoMap(y, 0), OntoMap(x, 1)},
                           Cast(ImageOfEachBox(boxes_, boxes_num_), DType::kInt32),
                           And(IsNear(y, 0), IsNear(x, 1))};
    const Value share = g.Scalar(x_.dtype(), 1.0 / ratio_ / ratio_);
    return JoinTaps(table.Bilinear(points, NonFinite::kNaN, share), 2, 1);
  }

  Window WindowAlong(int64_t axis) const {
    const Bins bins = BinsAlong(axis);
    const Value counts = Ceil(bins.length), one = Full(g, {1}, x_.dtype(), 1);
    const Dim most(Cast(Reduce("ReduceMax", Concat({counts, one}, 0), {0}), DType::kInt64));
    const Value at = SamplesAlong(axis, bins, counts, most);
    const Value exists = Less(Unsqueeze(Iota(g, most, x_.dtype()), {1}), counts);
    const Value first = Floor(OntoMap(bins.start, axis));
    const Value last = Ceil(OntoMap(bins.start + Relu(bins.length) * pooled_[axis], axis));
    const Value samples = Where(And(exists, IsNear(at, axis)), OntoMap(at, axis) - first, -1);
    return {Cast(first, DType::kInt64), Cast(last, DType::kInt64) + 1,
            Unsqueeze(MoveAxis(samples, 2, 0), {3}), counts};
  }

  // [bins, pixels]: each pixel's share of each bin. NaN for a box without samples, as in Paddle.
  Value PixelWeights(const Window& window, const Value& box, const Dim& pixels) const {
    const Value distance = Abs(Gather(window.samples, box) - Iota(g, pixels, x_.dtype()));
    return Reduce("ReduceSum", Relu(1 - distance), {1}) / Gather(window.counts, box);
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
