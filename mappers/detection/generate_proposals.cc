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
    const auto propose = [&](const Value& number) { return Propose(number); };
    const Values none = {EmptyList(g, dtype, {4}), EmptyList(g, dtype),
                         EmptyList(g, DType::kInt32)};
    const Values all =
        ListsCanGrow(g) ? Collect(images, none, propose) : CollectCounted(g, images, propose);
    Output("RpnRois", all[0]);
    Output("RpnRoiProbs", Unsqueeze(all[1], {1}));
    Output("RpnRoisNum", Reshape(all[2], {images}));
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

    const Value image = Gather(image_sizes_, number), extent = Gather(image, g.Int64s({1, 0}));
    const Value boxes = Relu(Minimum(decoded, ToDistance(Concat({extent, extent}, 0), units_)));
    const Value usable = IsUsable(boxes, image, extent);
    if (!ListsCanGrow(g)) return WithFixedShapes(boxes, Gather(all_scores, best), usable);
    Value kept = Positions(usable);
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

  Values WithFixedShapes(const Value& boxes, const Value& scores, const Value& usable) const {
    const auto apart = [&](const Value& rows, const Value& columns) {
      return Full(g, {rows.dim(0), columns.dim(0)}, rows.dtype(), -1);
    };
    const Kept kept = rule_.threshold > 0
                          ? SuppressListed(boxes, usable, rule_, OverlapOfBoxes(units_))
                          : SuppressListed(boxes, usable, {0}, apart);
    const Value any = Greater(kept.count, 0);
    return {Where(any, Gather(boxes, kept.position), 0),
            Where(any, Gather(scores, kept.position), 0), Maximum(kept.count, 1)};
  }

  Value IsUsable(const Value& boxes, const Value& image, const Value& extent) const {
    auto [center, size] = ToCentered(boxes, units_);
    if (is_v1_) {  // It measures in the image as it was before it was scaled.
      const auto [low, high] = Halves(boxes);
      size = ToSize((high - low) / Gather(image, g.Int64s({2})), units_);
    }
    const Value large = GreaterOrEqual(size, min_size_);
    return Both(units_ == Units::kPixels ? And(large, LessOrEqual(center, extent)) : large);
  }

  // Usable boxes are at least 1 wide and high, so none is one on which ONNX and Paddle disagree.
  Value Staying(const Value& boxes) const {
    const bool native = units_ == Units::kContinuous && CanSuppressNatively(boxes, rule_);
    return native ? SuppressNatively(boxes, rule_)
                  : SuppressInBlocks(boxes, rule_, OverlapOfBoxes(units_));
  }

  const bool is_v1_ = op_name() == "generate_proposals_v1";
  const Value scores_ = Input("Scores"), deltas_ = Input("BboxDeltas");
  const Value image_sizes_ = Input("ImInfo");
  const Value anchors_ = Input("Anchors"), variances_ = Input("Variances");
  const int64_t pre_nms_top_n_ = Cap(Attr<int64_t>(is_v1_ ? "pre_nms_topN" : "pre_nms_top_n"));
  const GreedyRule rule_{Attr<double>("nms_thresh"), Attr<double>("eta"),
                         Cap(Attr<int64_t>(is_v1_ ? "post_nms_topN" : "post_nms_top_n"))};
  const double min_size_ = std::max(Attr<double>("min_size"), 1.0);
  const Units units_ = PixelsIf(is_v1_ || Attr<bool>("pixel_offset"));
};
// Slots have their legacy names, by which version 1 is read: Paddle 3 has dropped it.
P2O_MAPPER(GenerateProposals,
           Signature({"generate_proposals", "generate_proposals_v1"},
                     {"Scores", "BboxDeltas", "ImInfo", "Anchors", "Variances"},
                     {"RpnRois", "RpnRoiProbs", "RpnRoisNum"},
                     "equal scores, whose order Paddle leaves open, go by anchor")
               .InFloat32());

}  // namespace
}  // namespace p2o
