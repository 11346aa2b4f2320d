#include "core/tuning.h"
#include "detection/lists.h"
#include "detection/overlap.h"
#include "detection/per_class_nms.h"

namespace p2o {
namespace {

class MatrixNms final : public PerClassNms {
 public:
  using PerClassNms::PerClassNms;

  void Opset11() override { EmitForSharedBoxes(4); }

 private:
  // A box's decay depends only on better boxes, so the matrix is built a block of rows at a time,
  // and only until keep_top_k boxes are ahead of all that are left.
  Survivors Suppress(const Value& boxes, const Value& scores) override {
    const Dim count = scores.dim(0);
    const int64_t size = g.tuning().matrix_block;
    const auto add_block = [&](const Value& number, const Values& carried) -> Values {
      const Value block = BlockPositions(number, size, count);
      const Value rivals = Slice(boxes, 0, 0, Dim((number + 1) * size));
      const Value overlap = BoxOverlap(Gather(boxes, block), rivals, units_);
      const Value earlier = Less(Iota(g, rivals.dim(0)), Unsqueeze(block, {1}));
      // Paddle's maximum and minimum pass over NaN. The diagonal caps them at 0 and 1.
      const Value counted = Where(And(earlier, IsNumber(overlap)), overlap, 0);
      const Value largest = Concat({carried[0], Reduce("ReduceMax", counted, {1})}, 0);
      const Value decay = Decay(overlap, largest);
      const Value least = Reduce("ReduceMin", Where(And(earlier, IsNumber(decay)), decay, 1), {1});
      const Value decayed = Concat({carried[1], least * Gather(scores, block)}, 0);
      return {MayFindBetter(decayed, scores), largest, decayed};
    };
    const Value none = EmptyList(g, scores.dtype());
    const Value decayed = g.Loop(CeilDiv(count, size).Scalar(g), {}, {none, none}, add_block)[1];
    const Value positions = Positions(Greater(decayed, post_threshold_));
    return {positions, Gather(decayed, positions)};
  }

  // `largest` is each rival's own largest overlap with a better box.
  Value Decay(const Value& overlap, const Value& largest) const {
    if (gaussian_) return Exp((largest * largest - overlap * overlap) * sigma_);
    return (1 - overlap) / (1 - largest);
  }

  Value MayFindBetter(const Value& decayed, const Value& scores) const {
    if (keep_top_k_ < 0 || !ScoresNeverRise()) return g.Scalar(DType::kBool, 1);
    const Value latest = Gather(scores, (decayed.dim(0) - 1).Scalar(g));
    return Less(Positions(Not(Less(decayed, latest))).dim(0).Scalar(g), keep_top_k_);
  }

  Detections Arrange(const Detections& found) override {
    return keep_top_k_ < 0 ? found.At(Best(found.score)) : found;
  }

  // Decay brings a negative score up.
  bool ScoresNeverRise() const override { return score_threshold_ >= 0; }

  double ScoreFloor() const override {
    return ScoresNeverRise() ? std::max(score_threshold_, post_threshold_) : score_threshold_;
  }

  const double post_threshold_ = Attr<double>("post_threshold");
  const bool gaussian_ = Attr<bool>("use_gaussian");
  const double sigma_ = Attr<double>("gaussian_sigma");
};
P2O_MAPPER(MatrixNms,
           Signature({"matrix_nms"}, {"BBoxes", "Scores"}, {"Out", "Index", "NmsRoisNum"},
                     "equal scores, whose order Paddle leaves open, go by class and box")
               .InFloat32());

}  // namespace
}  // namespace p2o
