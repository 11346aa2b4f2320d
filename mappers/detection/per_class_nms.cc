#include "detection/per_class_nms.h"

#include "detection/lists.h"

namespace p2o {

void PerClassNms::EmitForSharedBoxes(int64_t width) {
  RequireShape(boxes_, "bboxes", 3, width);
  RequireShape(scores_, "scores", 3);
  const Value scores = g.WithPadding(scores_);
  const Dim per_image = g.WithPadding(boxes_).dim(1), real = scores_.dim(2);
  const auto image_at = [&](const Value& number) {
    const Value first = number * per_image;
    const auto boxes_of = [first](const Value&, const Value& at) {
      return at + Cast(first, at.dtype());
    };
    return Image{Gather(scores, number), boxes_of, ListsCanGrow(g) ? Value() : IsReal(scores_, 2)};
  };
  Emit(scores_.dim(0), width, image_at, [&](const Value& rows) {
    const bool is_padded = scores.shape() != scores_.shape();
    return is_padded ? rows - rows / per_image * (per_image - real) : rows;
  });
}

void PerClassNms::EmitForBoxesPerClass(const Value& counts) {
  RequireShape(boxes_, "bboxes", 3, 4);
  RequireShape(scores_, "scores", 2);
  const Value bounds = RunBounds(counts);
  const Dim classes = scores_.dim(1);
  const auto image_at = [&](const Value& number) {
    const Value first = Gather(bounds, number), end = Gather(bounds, number + 1);
    const auto boxes_from = [classes](const Value& row) {
      return [row, classes](const Value& label, const Value& at) {
        return (row ? at + row : at) * classes + label;
      };
    };
    if (ListsCanGrow(g)) {
      return Image{Transpose(Slice(scores_, 0, Dim(first), Dim(end)), {1, 0}), boxes_from(first)};
    }
    const Value all = g.WithPadding(scores_), rows = Iota(g, all.dim(0));
    return Image{Transpose(all, {1, 0}), boxes_from({}),
                 And(Not(Less(rows, first)), Less(rows, end))};
  };
  Emit(bounds.dim(0) - 1, 4, image_at, [](const Value& rows) { return rows; });
}

void PerClassNms::Emit(const Dim& images, int64_t width,
                       const std::function<Image(const Value&)>& image_at,
                       const std::function<Value(const Value&)>& numbered) {
  const Value table = Reshape(g.WithPadding(boxes_), {-1, width});
  const auto growing = [&](const Value& number) {
    Values lists = Arrange(Detect(image_at(number), table), keep_top_k_ >= 0).Lists();
    lists.push_back(CountOf(lists[0]));
    return lists;
  };
  const auto counted = [&](const Value& number) { return DetectCounted(image_at(number), table); };
  Values all = NoDetections().Lists();
  if (Product(scores_.dims()).Is(0) || nms_top_k_ == 0 || keep_top_k_ == 0) {
    all.push_back(Full(g, {images}, DType::kInt32, 0));
  } else if (ListsCanGrow(g)) {
    all.push_back(EmptyList(g, DType::kInt32));
    all = Collect(images, all, growing);
  } else {
    all = CollectCounted(g, images, counted);
  }
  const Detections found = Detections::From(all);
  Output("Out", Present(Concat({Unsqueeze(Cast(found.label, table.dtype()), {1}),
                                Unsqueeze(found.score, {1}), Gather(table, found.box)},
                               1)));
  Output("Index", Unsqueeze(Cast(numbered(found.box), DType::kInt32), {1}));
  Output("NmsRoisNum", Reshape(all.back(), {images}));
}

Detections PerClassNms::Detect(const Image& image, const Value& table) {
  const Dim classes = image.scores.dim(0);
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

Values PerClassNms::DetectCounted(const Image& image, const Value& table) {
  const Dim classes = image.scores.dim(0);
  Value passes = And(Greater(image.scores, ScoreFloor()), image.takes_part);
  if (background_ >= 0)
    passes = And(passes, Unsqueeze(Not(Equal(Iota(g, classes), background_)), {1}));
  const auto boxes_of = [&](const Value& label, const Value& at) {
    return Gather(table, Minimum(image.boxes_of(label, at), table.dim(0) - 1));
  };
  const Value keys = Where(passes, SortKeys(image.scores), kNoCandidate);
  const Kept kept = SuppressAll({keys, nms_top_k_, boxes_of}, image.scores);
  // A label past the last keeps the rows that are not real at the end.
  const Value real = Less(Iota(g, kept.label.dim(0), DType::kInt32), kept.count);
  const Detections found = {Cast(Where(real, kept.label, classes), DType::kInt64), kept.marks[0],
                            Cast(image.boxes_of(kept.label, kept.position), DType::kInt64)};
  Values lists = Arrange(found, true).Lists();
  lists.push_back(kept.count);
  return lists;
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
