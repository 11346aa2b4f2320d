#include "detection/bins.h"
#include "math/rounding.h"

namespace p2o {
namespace {

class PsroiPool final : public BinPooling {
 public:
  using BinPooling::BinPooling;

  void Opset11() override {
    const auto [low, high] = Halves(RoundHalfAwayFromZero(boxes_));
    const Value start = low * scale_, size = Maximum((high + 1) * scale_ - start, 0.1);
    const auto spans_on = [&](int64_t axis, int64_t bins) {
      const Value bin = ExactShare(Coordinate(size, axis), bins),
                  number = Iota(g, bins, x_.dtype());
      const Value offset = Coordinate(start, axis);
      // The products are not negative. Relu only makes the runtime round them, as Paddle does.
      const auto edge = [&](const Value& product) {
        return (g.HasQuirk("fused_products") ? Relu(product) : product) + offset;
      };
      return Spans{Floor(edge(number * bin)), Ceil(edge((number + 1) * bin))};
    };
    const Dim bins = Dim(height_) * width_;
    Require(channels_ > 0 && (!x_.dim(1).known() || x_.dim(1).Is((bins * channels_).number())),
            "the channels of x are not output_channels times the number of bins");
    const Value planes =
        MoveAxis(Reshape(x_, {x_.dim(0), channels_, bins, x_.dim(2), x_.dim(3)}), 1, -1);
    const Folded sums = Fold(planes, spans_on, 0,
                             [](const Value& sum, const Value& pixels) { return sum + pixels; });
    Output("out", sums.values / Maximum(sums.pixels, 1));
  }

 private:
  const int64_t channels_ = Attr<int64_t>("output_channels");
};
P2O_MAPPER(PsroiPool,
           Signature({"psroi_pool"}, {"x", "boxes", "boxes_num"}, {"out"}, kOneImage).InFloat32());

}  // namespace
}  // namespace p2o
