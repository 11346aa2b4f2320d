// The geometry of upright boxes. A box is (x1, y1, x2, y2) on a tensor's last axis.
#pragma once

#include "core/layout.h"

namespace p2o {

// Boxes in whole pixels include their far edge, so they are 1 wider than x2 - x1.
enum class Units { kContinuous, kPixels };

inline Units PixelsIf(bool pixels) { return pixels ? Units::kPixels : Units::kContinuous; }

// A distance between two edges as a size, and back.
Value ToSize(const Value& distance, Units units);
Value ToDistance(const Value& size, Units units);

// The two halves of the last axis: the corners of a box, or the shift and growth of a box's code.
std::pair<Value, Value> Halves(const Value& x);
// Whether both flags on the last axis are set. The axis goes.
Value Both(const Value& flags);

// (x, y) and (width, height).
struct Centered {
  Value center, size;
};
Centered ToCentered(const Value& boxes, Units units);
Value ToCorners(const Centered& boxes, Units units);

// `priors` moved by `shift` times their size and scaled by exp(`growth`).
Value Decode(const Value& priors, const Value& shift, const Value& growth, Units units);

// 0 for an inverted box. The last axis goes.
Value Area(const Value& boxes, Units units);

// x / count, rounded as Paddle rounds it. That decides on which side of a pixel a bin's edge falls.
Value ExactShare(const Value& x, int64_t count);

// The (x, y) of each cell of a grid, as int64 [height, width, 2].
Value CellPositions(Graph& g, const Dim& height, const Dim& width);

// Throws unless `x` has this rank and, as far as is known, this size on its last axis.
void RequireShape(const Value& x, const std::string& name, int64_t rank,
                  int64_t last = Value::kUnknownSize);

// Paddle 1 told the images of a list of boxes apart by the list's LoD.
void RequireCounts(const Value& counts, const std::string& name);

}  // namespace p2o
