// Weighted sums of table rows, which is what every sampling op comes down to. Indices and weights
// are computed once per point, never per channel, and the work is cut into tiles that stay in
// cache.
#pragma once

#include <functional>

#include "core/layout.h"
#include "core/tuning.h"

namespace p2o {

// One pixel of each point: its row in a table, as int32, and its share of the result.
struct Tap {
  Value row, weight;
};
using Taps = std::vector<Tap>;

// The taps of a point, from those that it has along two axes. Rows add and weights multiply.
Taps Cross(const Taps& outer, const Taps& inner);

// Joins taps on `axis` into one of shape [positions, slots, taps]. The axes before `axis` are the
// slots, and the last `position_axes` are the positions.
Tap JoinTaps(const Taps& taps, int64_t axis, int64_t position_axes);

// `fraction` where `keep` holds and 0 elsewhere, even for NaN. Kept values must lie in [0, 1].
Value FractionOrZero(const Value& keep, const Value& fraction);

// A cut of the positions into runs.
class Tiles {
 public:
  // Each position gathers `elements`. `most` bounds the number of tiles, and so the size of the
  // graph; it is also their number when sizes are unknown. A tile holds a multiple of `granule`
  // positions where there are enough.
  Tiles(Graph& g, const Dim& positions, const Dim& elements, int64_t most, int64_t granule = 1);
  // Tiles of `each` positions, in a Loop. Unknown sizes then get tiles that stay in cache however
  // large they turn out to be, and the graph has the nodes of only one.
  static Tiles InLoop(const Dim& positions, int64_t each);
  static bool SuitLoop(Graph& g, const Dim& positions);

  // A tensor, and its axis of the positions.
  struct Whole {
    Value tensor;
    int64_t axis;
  };
  // Calls `f` on each tile of `wholes`. The results, joined on `axis`, cover all positions.
  Values Map(const std::vector<Whole>& wholes, int64_t axis,
             const std::function<Value(const Values& tiles)>& f) const;

 private:
  Tiles() = default;
  Values Cut(const Value& x, int64_t axis) const;

  int64_t count_ = 0;  // 0 in a Loop.
  Dim positions_ = 0, each_ = 0, last_ = 0;
};

// For `count` boxes or queries. Tiles of unknown sizes take longer to load.
inline int64_t MostBoxTiles(Graph& g, const Dim& count) {
  return g.tuning().most_box_tiles / (count.known() ? 1 : 2);
}

// Without tiles. The taps are of one shape, to which the result adds an axis for the channels.
Value BlendAtOnce(const Value& table, const Taps& taps);

// What to do with a tile's samples while they are in cache, if anything.
using Finish = std::function<Value(const Value& samples)>;

// For long rows. `table` is [rows, channels], `taps` is [positions, slots, taps], and each tile's
// samples are [positions, slots, 1, channels]. Returns the finished tiles, which in a Loop must
// keep the positions first.
Values BlendRows(const Value& table, const Tap& taps, const Tiles& tiles,
                 const Finish& finish = {});

// For short rows, on which a MatMul per point costs more than its arithmetic. Each tap is
// [slots, 1, ...positions], and each tile's samples are [slots, channels, positions]. If `patches`,
// a row of `table` holds all the pixels of a point whose first tap is there.
Values BlendPlanes(const Value& table, bool patches, const Taps& taps, const Tiles& tiles,
                   const Finish& finish = {});

// [channels, images * pixels] tiles, or [1, ...] ones -> [images, channels, ...pixels] = `dims`.
Value JoinChannelsFirst(const Values& tiles, const Dims& dims);

}  // namespace p2o
