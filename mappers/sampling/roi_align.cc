#include "core/mapper.h"
#include "detection/boxes.h"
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
  }

  void Opset16() override {
    Native({{"coordinate_transformation_mode", aligned_ ? "half_pixel" : "output_half_pixel"}});
  }

  void Opset11() override {
    Require(IsAdaptive(), "a fixed ratio needs no Loop");
    if (boxes_.dim(0).Is(0)) return Output("out", Full(g, OutputDims(), x_.dtype(), 0));
    Output("out", g.HasQuirk("varying_loop_shapes") ? SampleBySample() : BoxByBox());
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
    if (g.tuning().in_one_piece && g.Has("AveragePool", x_.dtype())) {
      return Output("out", FixedRatioAtOnce(table));
    }
    const Tap taps = BinTaps(table);
    const Tiles cut(g, boxes, bins * taps.row.dim(2) * table.channels(), MostBoxTiles(g, boxes));
    // Flat, or a runtime may merge the tiles' Transposes into one, which needs a third copy.
    const auto channels_first = [](const Value& pooled) {
      return Reshape(MoveAxis(pooled, 3, 1), {-1});
    };
    const Values tiles = BlendRows(table.Rows(), taps, cut, channels_first);
    Output("out", Reshape(Concat(tiles, 0), OutputDims()));
  }

  bool Prefers(int rung) const override {
    if (rung == 11) return IsAdaptive() && (aligned_ || g.opset() >= 16 || !g.HasFast("RoiAlign"));
    return rung == 7 || g.HasFast("RoiAlign");
  }

 private:
  bool IsAdaptive() const { return ratio_ <= 0; }
  Dims OutputDims() const { return {boxes_.dim(0), x_.dim(1), pooled_[0], pooled_[1]}; }

  // Adaptive samples touch every pixel of a box, so its pixels are cropped and multiplied by one
  // matrix per axis.
  Value BoxByBox() const {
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
    return Reshape(g.Loop(boxes_.dim(0).Scalar(g), {}, {}, pool_box).at(0), OutputDims());
  }

  // One sample of every bin of every box in each trip, so that no shape changes.
  Value SampleBySample() const {
    const PixelTable table(x_);
    const Bins y = BinsAlong(0), x = BinsAlong(1);
    const Value rows = Relu(Ceil(y.length)), columns = Relu(Ceil(x.length)), count = rows * columns;
    const auto add_sample = [&](const Value& number, const Values& sum) -> Values {
      const Value step = Cast(number, x_.dtype());
      const Value row = Floor((step + 0.5) / Maximum(columns, 1)), column = step - row * columns;
      const auto at = [&](int64_t axis, const Bins& bins, const Value& place, const Value& places) {
        const Value within = Unsqueeze((place + 0.5) / Maximum(places, 1), {1});
        const Value steps = Iota(g, pooled_[axis], x_.dtype()) + within;
        return Unsqueeze(bins.start, {1}) + Unsqueeze(bins.length, {1}) * steps;
      };
      const Value exists = Unsqueeze(Greater(count, step), {1, 2});
      return {g.Scalar(DType::kBool, 1),
              sum[0] + Lattice(table, at(0, y, row, rows), at(1, x, column, columns), exists)};
    };
    const Value most = Reduce("ReduceMax", Concat({count, Full(g, {1}, x_.dtype(), 1)}, 0), {0});
    const Value zeros = Full(g, {boxes_.dim(0), pooled_[0], pooled_[1], x_.dim(1)}, x_.dtype(), 0);
    const Value sum = g.Loop(Cast(most, DType::kInt64), {}, {zeros}, add_sample)[0];
    return MoveAxis(sum / Unsqueeze(count, {1, 2, 3}), 3, 1);
  }

  // The samples of each box where its `y` [boxes, rows] and `x` [boxes, columns] cross, as
  // [boxes, rows, columns, channels]. They are zero unless `exists`, which may be absent.
  Value Lattice(const PixelTable& table, const Value& y, const Value& x,
                const Value& exists) const {
    const Value down = Unsqueeze(y, {2}), across = Unsqueeze(x, {1});
    const Value near = And(IsNear(down, 0), IsNear(across, 1));
    const Value images = Cast(ImageOfEachBox(boxes_, boxes_num_), DType::kInt32);
    const Points points = {{OntoMap(down, 0), OntoMap(across, 1)},
                           Unsqueeze(images, {1, 2}),
                           exists ? And(near, exists) : near};
    return BlendAtOnce(table.Rows(), table.Bilinear(points, NonFinite::kNaN));
  }

  Value FixedRatioAtOnce(const PixelTable& table) const {
    const auto along = [&](int64_t axis) {
      const Value at = SamplesAlong(axis, BinsAlong(axis), ratio_, ratio_);
      return Transpose(Reshape(at, {Dim(pooled_[axis]) * ratio_, boxes_.dim(0)}), {1, 0});
    };
    const Value samples = MoveAxis(Lattice(table, along(0), along(1), {}), 3, 1);
    const Ints bin = {ratio_, ratio_};
    return ratio_ == 1 ? samples
                       : g.Op("AveragePool", {samples}, {{"kernel_shape", bin}, {"strides", bin}});
  }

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
    return {start, ExactShare(aligned_ ? size : Maximum(size, 1), pooled_[axis])};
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

  const Value x_ = Input("x"), boxes_num_ = OptionalInput("boxes_num");
  const Value boxes_ = BoxesOfKnownImages(x_, Input("boxes"), boxes_num_);
  const Ints pooled_ = {Attr<int64_t>("pooled_height"), Attr<int64_t>("pooled_width")};
  const double scale_ = Attr<double>("spatial_scale");
  const int64_t ratio_ = Attr<int64_t>("sampling_ratio");
  const bool aligned_ = Attr<bool>("aligned");
};
P2O_MAPPER(RoiAlign,
           Signature({"roi_align"}, {"x", "boxes", "boxes_num"}, {"out"},
                     std::string("adaptive sampling needs opset 11, or 10 if not aligned; ") +
                         kOneImage)
               .InFloat32());

}  // namespace
}  // namespace p2o
