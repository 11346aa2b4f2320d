#include "core/mapper.h"
#include "detection/greedy.h"
#include "detection/lists.h"

namespace p2o {
namespace {

// Paddle reads 0 too as "no cap" here.
int64_t Cap(int64_t top_n) { return top_n > 0 ? top_n : -1; }

class GenerateProposals final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    RequireShape(scores_, "scores", 4);
    RequireShape(deltas_, "bbox_deltas", 4);
    RequireShape(image_sizes_, "im_shape", 2);
    const DType dtype = scores_.dtype();
    const Dim images = scores_.dim(0);
    const Values all = Collect(
        images, {EmptyList(g, dtype, {4}), EmptyList(g, dtype), EmptyList(g, DType::kInt32)},
        [&](const Value& number) { return Propose(number); });
    Output("rois", all[0]);
    Output("scores", Unsqueeze(all[1], {1}));
    Output("counts", Reshape(all[2], {images}));
  }

 private:
  // One image's boxes, their scores, and their count.
  Values Propose(const Value& number) {
    const auto by_anchor = [&](const Value& maps, const Dims& dims) {
      return Reshape(Transpose(Gather(maps, number), {1, 2, 0}), dims);
    };
    const Value all_scores = by_anchor(scores_, {-1});
    const Value best = Best(all_scores, pre_nms_top_n_);
    const auto of_best = [&](const Value& rows) { return Gather(Reshape(rows, {-1, 4}), best); };
    const auto [shift, growth] = Halves(of_best(variances_) * of_best(by_anchor(deltas_, {-1, 4})));
    const double most_growth = std::log(1000.0 / 16);
    const Value decoded = Decode(of_best(anchors_), shift, Minimum(growth, most_growth), units_);

    const Value extent = Gather(Gather(image_sizes_, number), g.Int64s({1, 0}));
    const Value boxes = Relu(Minimum(decoded, ToDistance(Concat({extent, extent}, 0), units_)));
    Value kept = Positions(IsUsable(boxes, extent));
    if (rule_.threshold > 0) kept = Gather(kept, Staying(Gather(boxes, kept)));

    // An image without a proposal gets one row of zeros.
    const Dim rows = Max(kept.dim(0), 1);
    const auto at_least_one = [&](const Value& list, const Dims& zero_row) {
      return Slice(Concat({list, Full(g, zero_row, list.dtype(), 0)}, 0), 0, 0, rows);
    };
    return {at_least_one(Gather(boxes, kept), {1, 4}),
            at_least_one(Gather(all_scores, Gather(best, kept)), {1}),
            Cast(rows.Tensor(g), DType::kInt32)};
  }

  Value IsUsable(const Value& boxes, const Value& extent) const {
    const auto [center, size] = ToCentered(boxes, units_);
    const Value large = GreaterOrEqual(size, min_size_);
    return Both(units_ == Units::kPixels ? And(large, LessOrEqual(center, extent)) : large);
  }

  // Usable boxes are at least 1 wide and high, so none is one on which ONNX and Paddle disagree.
  Value Staying(const Value& boxes) const {
    const bool native = units_ == Units::kContinuous && CanSuppressNatively(boxes, rule_);
    return native ? SuppressNatively(boxes, rule_) : SuppressInBlocks(boxes, rule_, units_);
  }

  const Value scores_ = Input("scores"), deltas_ = Input("bbox_deltas");
  const Value image_sizes_ = Input("im_shape");
  const Value anchors_ = Input("anchors"), variances_ = Input("variances");
  const int64_t pre_nms_top_n_ = Cap(Attr<int64_t>("pre_nms_top_n"));
  const GreedyRule rule_{Attr<double>("nms_thresh"), Attr<double>("eta"),
                         Cap(Attr<int64_t>("post_nms_top_n"))};
  const double min_size_ = std::max(Attr<double>("min_size"), 1.0);
  const Units units_ = PixelsIf(Attr<bool>("pixel_offset"));
};
P2O_MAPPER(GenerateProposals,
           Signature({"generate_proposals"},
                     {"scores", "bbox_deltas", "im_shape", "anchors", "variances"},
                     {"rois", "scores", "counts"},
                     "equal scores, whose order Paddle leaves open, go by anchor")
               .InFloat32());

}  // namespace
}  // namespace p2o
