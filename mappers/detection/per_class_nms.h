// What multiclass_nms3 and matrix_nms share: all but the suppression within one class.
#pragma once

#include "core/mapper.h"
#include "detection/boxes.h"
#include "detection/ranked_blocks.h"

namespace p2o {

// Rows of one image's result. `box` counts rows of the batch's boxes, as Paddle's index does.
struct Detections {
  static Detections From(const Values& lists) { return {lists.at(0), lists.at(1), lists.at(2)}; }
  Values Lists() const { return {label, score, box}; }
  Detections At(const Value& positions) const {
    return {Gather(label, positions), Gather(score, positions), Gather(box, positions)};
  }

  Value label, score, box;
};

// Loops over the images and their classes, so that it only ever holds one class's candidates. Where
// lists cannot grow, it takes an image's classes together.
// Slots have their legacy names, by which the ops that Paddle 3 has dropped are read.
class PerClassNms : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  struct Survivors {
    Value positions, scores;
  };

  // Of at least one candidate, best first. It may leave out those that miss keep_top_k.
  virtual Survivors Suppress(const Value& boxes, const Value& scores) = 0;
  // The same for all classes at once, with fixed shapes: the best keep_top_k, marked with their
  // scores. `scores` is as the candidates' keys are laid out.
  virtual Kept SuppressAll(const Candidates& candidates, const Value& scores) = 0;
  // Orders an image's rows, which come by score, or else by class and score.
  virtual Detections Arrange(const Detections& found, bool by_score) = 0;
  // The score that a candidate must exceed.
  virtual double ScoreFloor() const { return score_threshold_; }
  // Whether a survivor's score is at most its score as a candidate.
  virtual bool ScoresNeverRise() const { return true; }
  virtual Value SortKeys(const Value& scores) const { return scores; }

  // The result Out, given the rows of all images.
  virtual Value Present(const Value& rows) { return rows; }

  // For boxes [N, M, width] and scores [N, C, M].
  void EmitForSharedBoxes(int64_t width);
  // For boxes [R, C, 4] and scores [R, C], of which each image has its count of rows.
  void EmitForBoxesPerClass(const Value& counts);

  const Value boxes_ = Input("BBoxes"), scores_ = Input("Scores");
  const double score_threshold_ = Attr<double>("score_threshold");
  const int64_t keep_top_k_ = Attr<int64_t>("keep_top_k");
  const Units units_ = PixelsIf(!Attr<bool>("normalized"));

 private:
  struct Image {
    Value scores;  // [C, M]
    // The rows of the batch's boxes that some of one class's scores belong to.
    std::function<Value(const Value& label, const Value& positions)> boxes_of;
    Value takes_part = {};  // [M]. Given where lists cannot grow.
  };

  // `numbered` turns rows of the table of boxes into Paddle's index.
  void Emit(const Dim& images, int64_t width, const std::function<Image(const Value&)>& image_at,
            const std::function<Value(const Value&)>& numbered);
  Detections Detect(const Image& image, const Value& table);
  Values DetectCounted(const Image& image, const Value& table);
  Detections NoDetections() const;
  Value Bar(const Value& best_scores) const;

  const int64_t nms_top_k_ = Attr<int64_t>("nms_top_k");
  const int64_t background_ = Attr<int64_t>("background_label");
};

}  // namespace p2o
