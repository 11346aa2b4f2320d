// Greedy non-maximum suppression of one list of boxes, best first. Each function returns the
// positions of the boxes that stay, in rising order.
#pragma once

#include "detection/overlap.h"
#include "detection/ranked_blocks.h"

namespace p2o {

struct GreedyRule {
  double threshold;   // A box stays if no earlier box that stayed overlaps it by more.
  double eta = 1;     // Below 1, it multiplies a threshold above 0.5 after each box that stays.
  int64_t most = -1;  // How many boxes may stay. Negative for all.
};

// Whether the target has NonMaxSuppression, and it can follow this rule on such boxes. It agrees
// with BoxOverlap only for boxes of a positive width and height in continuous units.
bool CanSuppressNatively(const Value& boxes, const GreedyRule& rule);
Value SuppressNatively(const Value& boxes, const GreedyRule& rule);

// For any measure of overlap, in memory that is linear in the number of boxes. An overlap of NaN
// suppresses.
using Overlap = std::function<Value(const Value& rows, const Value& columns)>;
Value SuppressInBlocks(const Value& boxes, const GreedyRule& rule, const Overlap& overlap);
Overlap OverlapOfBoxes(Units units);

// These two have fixed shapes, and return a list with a count. The first suppresses within each
// class, and `rule.most` is for all together. The second is for those boxes that `takes_part`
// marks.
Kept SuppressRanked(const Candidates& candidates, const GreedyRule& rule, const Overlap& overlap);
Kept SuppressListed(const Value& boxes, const Value& takes_part, const GreedyRule& rule,
                    const Overlap& overlap);

}  // namespace p2o
