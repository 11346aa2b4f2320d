#include "detection/greedy.h"
#include "detection/lists.h"
#include "detection/per_class_nms.h"

namespace p2o {
namespace {

class MulticlassNms final : public PerClassNms {
 public:
  using PerClassNms::PerClassNms;

  void Opset11() override {
    if (HasBoxesPerClass()) {
      RequireCounts(counts_, "rois_num");
      return EmitForBoxesPerClass(counts_);
    }
    const int64_t width = boxes_.FixedSize(-1, "the number of coordinates of a box");
    Require(width == 4 || (width > 0 && width <= 32 && width % 8 == 0),
            "a box must have 4, 8, 16, 24 or 32 coordinates");
    EmitForSharedBoxes(width);
  }

 private:
  bool HasBoxesPerClass() const { return scores_.rank() == 2; }

  bool ArePolygons() const { return boxes_.shape().back() > 4; }
  Overlap Measure() const { return ArePolygons() ? PolygonOverlap : OverlapOfBoxes(units_); }

  Kept SuppressAll(const Candidates& candidates, const Value& scores) override {
    Kept kept = SuppressRanked(candidates, rule_, Measure());
    kept.marks = {Gather(Reshape(scores, {-1}), kept.label * scores.dim(1) + kept.position)};
    return kept;
  }

  Survivors Suppress(const Value& boxes, const Value& scores) override {
    const Value positions = Staying(boxes);
    return {positions, Gather(scores, positions)};
  }

  Value Staying(const Value& boxes) {
    const auto in_blocks = [&] { return Values{SuppressInBlocks(boxes, rule_, Measure())}; };
    if (ArePolygons() || units_ == Units::kPixels || !CanSuppressNatively(boxes, rule_)) {
      return in_blocks()[0];
    }
    // ONNX and Paddle disagree on boxes that are inverted, or have no finite area.
    const Value area = Area(boxes, units_);
    const Value odd = Not(And(Greater(area, 0), Less(area, std::numeric_limits<float>::max() / 2)));
    return g.If(IsNotEmpty(Positions(odd)), in_blocks,
                [&] { return Values{SuppressNatively(boxes, rule_)}; })[0];
  }

  // By class, and within a class by score, or by row if each class has its own boxes.
  Detections Arrange(const Detections& found, bool by_score) override {
    if (HasBoxesPerClass()) {
      return found.At(Best(-(found.label * Product(g.WithPadding(scores_).dims()) + found.box)));
    }
    if (!by_score) return found;
    const Dim count = found.label.dim(0);  // Distinct keys spare a TopK its ties.
    return found.At(Best(-(found.label * count + Iota(g, count))));
  }

  // The op's first version says "nothing" with [[-1]].
  Value Present(const Value& rows) override {
    if (op_name() != "multiclass_nms" || !ListsCanGrow(g)) return rows;
    return g.If(
        IsNotEmpty(rows), [&] { return Values{rows}; },
        [&] { return Values{g.Constant(rows.dtype(), {1, 1}, Floats{-1})}; })[0];
  }

  // Paddle narrows float64 scores when it compares them with each other.
  Value SortKeys(const Value& scores) const override { return Cast(scores, DType::kFloat32); }

  const Value counts_ = OptionalInput("RoisNum");
  const GreedyRule rule_{Attr<double>("nms_threshold"), Attr<double>("nms_eta"), keep_top_k_};
};
P2O_MAPPER(MulticlassNms,
           Signature({"multiclass_nms", "multiclass_nms2", "multiclass_nms3"},
                     {"BBoxes", "Scores", "RoisNum"}, {"Out", "Index", "NmsRoisNum"},
                     "2-D scores need rois_num; a polygon must not cross itself; with "
                     "static_shapes, no boxes are no rows where Paddle 1 and 2 give [[-1]]")
               .InFloat32());

}  // namespace
}  // namespace p2o
