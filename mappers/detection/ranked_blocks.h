// NMS in which no shape changes: the candidates of all classes are taken best first, a block at a
// time, and each block is judged against itself and against those that were kept from earlier ones.
#pragma once

#include <limits>

#include "core/layout.h"

namespace p2o {

constexpr double kNoCandidate = std::numeric_limits<float>::lowest();

struct Candidates {
  Value keys;              // [classes, boxes]. kNoCandidate marks what is none.
  int64_t per_class = -1;  // Only so many of a class's best count. Negative for all.
  // The coordinates of some boxes, as [count, width].
  std::function<Value(const Value& label, const Value& position)> boxes_of;

  // How many of them can count.
  Dim Most() const;
};

// Lists of a fixed length, of which the first `count` rows are real.
struct Kept {
  Value label, position;
  Values marks;
  Value count;  // 0-D
};

// The boxes that a block's candidates are compared with.
struct Rivals {
  Value boxes;
  Value matter;  // [block, rivals]: whether the rival is a better candidate of the same class.
  Values marks;  // What was noted of each when it was kept.
};

struct Block {
  using Step = std::function<Values(const Rivals& kept, const Values& so_far)>;

  Value keys, is_candidate;
  Rivals itself;
  // Takes `start` through a step for each block of the candidates that were kept before.
  std::function<Values(const Values& start, const Step& step)> over_earlier;
};

struct Suppression {
  struct Verdict {
    Value keep;    // For each candidate of the block.
    Values marks;  // Likewise.
  };

  Dim room;       // How many may be kept. The lists have this length.
  int64_t marks;  // How many numbers, of the keys' dtype, are noted of each. They start at 0.
  std::function<Verdict(const Block& block)> judge;
  // Whether to go on, given the key of the last candidate so far. Absent: until there is no room.
  std::function<Value(const Kept& kept, const Value& latest)> go_on = {};
};

// Of equal keys, the lower class and then the earlier box comes first.
Kept KeepInRankedBlocks(const Candidates& candidates, const Suppression& suppression);

}  // namespace p2o
