#include "detection/bins.h"
#include "math/rounding.h"
#include "sampling/box_images.h"

namespace p2o {
namespace {

class RoiPool final : public BinPooling {
 public:
  using BinPooling::BinPooling;

  void Opset11() override {
    const auto [start, end] = Halves(RoundHalfAwayFromZero(boxes_ * scale_));
    const Value size = Cast(Maximum(end - start + 1, 1), DType::kFloat32), origin = start;
    const auto spans_on = [&](int64_t axis, int64_t bins) {
      // Paddle rounds the edges in float32, whatever the dtype.
      const Value bin = ExactShare(Coordinate(size, axis), bins),
                  number = Iota(g, bins, DType::kFloat32);
      const Value offset = Coordinate(origin, axis);
      return Spans{Cast(Floor(number * bin), x_.dtype()) + offset,
                   Cast(Ceil((number + 1) * bin), x_.dtype()) + offset};
    };
    const double lowest = x_.dtype() == DType::kFloat64 ? std::numeric_limits<double>::lowest()
                                                        : std::numeric_limits<float>::lowest();
    const auto larger = [](const Value& best, const Value& pixels) {
      return Where(Greater(pixels, best), pixels, best);  // Unlike Max, it passes over NaN.
    };
    const Folded folded =
        Fold(Unsqueeze(Transpose(x_, {0, 2, 3, 1}), {1}), spans_on, lowest, larger);
    Output("out", Where(Greater(folded.pixels, 0), folded.values, 0));
  }

  void Opset7() override {
    const Value images = Cast(ImageOfEachBox(boxes_, counts_), x_.dtype());
    const Value rois = Concat({Unsqueeze(images, {1}), boxes_}, 1);
    Output("out", g.Op("MaxRoiPool", {x_, rois},
                       {{"pooled_shape", Ints{height_, width_}}, {"spatial_scale", scale_}}));
  }

  bool Prefers(int rung) const override {
    return (rung == 7) == (g.HasFast("MaxRoiPool") && g.Has("MaxRoiPool", x_.dtype()));
  }
};
P2O_MAPPER(RoiPool,
           Signature({"roi_pool"}, {"x", "boxes", "boxes_num"}, {"out", "argmax"},
                     std::string("no argmax result; float64, or no MaxRoiPool, from opset 11; ") +
                         kOneImage)
               .InFloat32());

}  // namespace
}  // namespace p2o
