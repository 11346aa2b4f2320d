#include "detection/per_class_nms.h"

#include "detection/lists.h"

namespace p2o {

void PerClassNms::EmitForSharedBoxes(int64_t width) {
  RequireShape(boxes_, "bboxes", 3, width);
  RequireShape(scores_, "scores", 3);
  const Dim per_image = scores_.dim(2);
  Emit(scores_.dim(0), width, [&](const Value& number) {
    const Value first = number * per_image;
    return Image{Gather(scores_, number),
                 [first](const Value&, const Value& positions) { return positions + first; }};
  });
}

void PerClassNms::EmitForBoxesPerClass(const Value& counts) {
  RequireShape(boxes_, "bboxes", 3, 4);
  RequireShape(scores_, "scores", 2);
  const Value bounds = RunBounds(counts);
  const Dim classes = scores_.dim(1);
  Emit(bounds.dim(0) - 1, 4, [&](const Value& number) {
    const Value first = Gather(bounds, number), end = Gather(bounds, number + 1);
    return Image{Transpose(Slice(scores_, 0, Dim(first), Dim(end)), {1, 0}),
                 [first, classes](const Value& label, const Value& positions) {
                   return (positions + first) * classes + label;
                 }};
  });
}

void PerClassNms::Emit(const Dim& images, int64_t width,
                       const std::function<Image(const Value&)>& image_at) {
  const Value table = Reshape(boxes_, {-1, width});
  Values empty = NoDetections().Lists();
  empty.push_back(EmptyList(g, DType::kInt32));
  const Values all = Collect(images, empty, [&](const Value& number) {
    Values lists = Arrange(Detect(image_at(number), table)).Lists();
    lists.push_back(CountOf(lists[0]));
    return lists;
  });
  const Detections found = Detections::From(all);
  Output("Out", Present(Concat({Unsqueeze(Cast(found.label, table.dtype()), {1}),
                                Unsqueeze(found.score, {1}), Gather(table, found.box)},
                               1)));
  Output("Index", Unsqueeze(Cast(found.box, DType::kInt32), {1}));
  Output("NmsRoisNum", Reshape(all.back(), {images}));
}

Detections PerClassNms::Detect(const Image& image, const Value& table) {
  const Dim classes = image.scores.dim(0);
  if (classes.Is(0) || image.scores.dim(1).Is(0) || nms_top_k_ == 0 || keep_top_k_ == 0) {
    return NoDetections();
  }
  const auto add_class = [&](const Value& label, const Values& carried) {
    const Detections so_far = Detections::From(carried);
    const Value scores = Gather(image.scores, label);
    const Value passing = Positions(Greater(scores, Bar(so_far.score)));
    const auto with_class = [&] {
      const Value candidates = Gather(passing, Best(SortKeys(Gather(scores, passing)), nms_top_k_));
      const Value boxes = image.boxes_of(label, candidates);
      const Survivors kept = Suppress(Gather(table, boxes), Gather(scores, candidates));
      const Detections all = {Concat({so_far.label, Expand(label, kept.positions.dims())}, 0),
                              Concat({so_far.score, kept.scores}, 0),
                              Concat({so_far.box, Gather(boxes, kept.positions)}, 0)};
      return (keep_top_k_ < 0 ? all : all.At(Best(SortKeys(all.score), keep_top_k_))).Lists();
    };
    Value counts = IsNotEmpty(passing);
    if (background_ >= 0) counts = And(counts, Not(Equal(label, background_)));
    Values next = g.If(counts, with_class, [&] { return carried; });
    next.insert(next.begin(), g.Scalar(DType::kBool, 1));
    return next;
  };
  return Detections::From(g.Loop(classes.Scalar(g), {}, NoDetections().Lists(), add_class));
}

Detections PerClassNms::NoDetections() const {
  const Value integers = EmptyList(g, DType::kInt64);
  return {integers, EmptyList(g, scores_.dtype()), integers};
}

// Once an image has keep_top_k rows, a box that does not beat the last cannot get in, and it can
// only affect boxes that are worse still. So it need not be a candidate.
Value PerClassNms::Bar(const Value& best_scores) const {
  const Value floor = g.Constant(scores_.dtype(), {1}, Floats{ScoreFloor()});
  if (keep_top_k_ < 0 || !ScoresNeverRise()) return floor;
  const Value last = Slice(best_scores, 0, keep_top_k_ - 1, keep_top_k_);
  return Reduce("ReduceMax", Concat({floor, last}, 0), {0});
}

}  // namespace p2o
