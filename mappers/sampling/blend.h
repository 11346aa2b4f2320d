// Weighted sums of table rows, which is what every sampling op comes down to. Indices and weights
// are computed once per point, never per channel, and the work is cut into tiles that stay in
// cache.
#pragma once

#include <functional>

#include "core/layout.h"

namespace p2o {

// One pixel of each point: its row in a table, as int32, and its share of the result.
struct Tap {
  Value row, weight;
};
using Taps = std::vector<Tap>;

// The taps of a point, from those that it has along two axes. Rows add and weights multiply.
Taps Cross(const Taps& outer, const Taps& inner);

// Joins taps on `axis` into one of shape [slots, taps, positions]. The axes before `axis` are the
// slots, and the last `position_axes` are the positions.
Tap JoinTaps(const Taps& taps, int64_t axis, int64_t position_axes);

// `fraction` where `keep` holds and 0 elsewhere, even for NaN. Kept values must lie in [0, 1].
Value FractionOrZero(const Value& keep, const Value& fraction);

// How many tiles to cut `positions` into, if each gathers `elements`. `most` bounds the size of the
// graph, and is the answer for unknown sizes.
int64_t TileCount(const Dim& positions, const Dim& elements, int64_t most);

// What to do with a tile's samples while they are in cache.
using Finish = std::function<Value(const Value& samples)>;

// For long rows. `table` is [rows, channels], `taps` are joined, and each tile's samples are
// [positions, slots, 1, channels]. Returns the finished tiles.
Values BlendRows(const Value& table, const Tap& taps, int64_t tiles, const Finish& finish);

// For short rows, on which a MatMul per point costs more than its arithmetic. `patches` is
// [rows, taps * channels]: a row holds all the pixels of a point whose first tap is there. Each
// tile's samples are [slots, channels, positions].
Values BlendPatches(const Value& patches, const Taps& taps, int64_t tiles, const Finish& finish);

// [channels, images * pixels] tiles -> [images, channels, ...pixels], which is `dims`.
Value JoinChannelsFirst(const Values& tiles, const Dims& dims);

}  // namespace p2o
