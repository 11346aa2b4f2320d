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
      const Value largest = Concat({carried[0], Largest(overlap, earlier)}, 0);
      const Value least = LeastDecay(overlap, earlier, largest);
      const Value decayed = Concat({carried[1], least * Gather(scores, block)}, 0);
      return {MayFindBetter(decayed, scores), largest, decayed};
    };
    const Value none = EmptyList(g, scores.dtype());
    const Value decayed = g.Loop(CeilDiv(count, size).Scalar(g), {}, {none, none}, add_block)[1];
    const Value positions = Positions(Greater(decayed, post_threshold_));
    return {positions, Gather(decayed, positions)};
  }

  // Each candidate is noted with its largest overlap and its decayed score.
  Kept SuppressAll(const Candidates& candidates, const Value& /*scores*/) override {
    const DType dtype = candidates.keys.dtype();
    const auto judge = [&](const Block& block) -> Suppression::Verdict {
      const Rivals& own = block.itself;
      const auto add_earlier = [&](const Rivals& rivals, const Values& so_far) -> Values {
        const Value overlap = BoxOverlap(own.boxes, rivals.boxes, units_);
        return {Maximum(so_far[0], Largest(overlap, rivals.matter)),
                Minimum(so_far[1], LeastDecay(overlap, rivals.matter, rivals.marks[0]))};
      };
      const Dims size = block.keys.dims();
      const Values before =
          block.over_earlier({Full(g, size, dtype, 0), Full(g, size, dtype, 1)}, add_earlier);
      const Value overlap = BoxOverlap(own.boxes, own.boxes, units_);
      const Value largest = Maximum(before[0], Largest(overlap, own.matter));
      const Value least = Minimum(before[1], LeastDecay(overlap, own.matter, largest));
      return {block.is_candidate, {largest, least * block.keys}};
    };
    const auto go_on = [&](const Kept& kept, const Value& latest) {
      if (keep_top_k_ < 0 || !ScoresNeverRise()) return g.Scalar(DType::kBool, 1);
      return Less(CountTrue(Not(Less(Slice(kept.marks[1], 0, 0, -1), latest)), 0), keep_top_k_);
    };
    const Dim all = candidates.Most(), room = all.known() ? all : Max(all, keep_top_k_);
    const Kept judged = KeepInRankedBlocks(candidates, {room, 2, judge, go_on});
    const Value decayed = judged.marks[1];
    const Value stays =
        And(Less(Iota(g, room, DType::kInt32), judged.count), Greater(decayed, post_threshold_));
    const Dim rows = keep_top_k_ < 0 ? room : room.known() ? Min(room, keep_top_k_) : keep_top_k_;
    const Values best =
        g.Ops("TopK", {Where(stays, decayed, kNoCandidate), rows.Tensor(g)}, {{"axis", 0}}, 2);
    return {Gather(judged.label, best[1]),
            Gather(judged.position, best[1]),
            {best[0]},
            Minimum(CountTrue(stays, 0), rows)};
  }

  // Paddle's maximum and minimum pass over NaN. The diagonal caps them at 0 and 1.
  static Value Largest(const Value& overlap, const Value& matter) {
    return Reduce("ReduceMax", Where(And(matter, IsNumber(overlap)), overlap, 0), {1});
  }

  // `largest` is each rival's own largest overlap with a better box.
  Value LeastDecay(const Value& overlap, const Value& matter, const Value& largest) const {
    const Value decay = gaussian_ ? Exp((largest * largest - overlap * overlap) * sigma_)
                                  : (1 - overlap) / (1 - largest);
    return Reduce("ReduceMin", Where(And(matter, IsNumber(decay)), decay, 1), {1});
  }

  Value MayFindBetter(const Value& decayed, const Value& scores) const {
    if (keep_top_k_ < 0 || !ScoresNeverRise()) return g.Scalar(DType::kBool, 1);
    const Value latest = Gather(scores, (decayed.dim(0) - 1).Scalar(g));
    return Less(Positions(Not(Less(decayed, latest))).dim(0).Scalar(g), keep_top_k_);
  }

  Detections Arrange(const Detections& found, bool by_score) override {
    return by_score ? found : found.At(Best(found.score));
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
