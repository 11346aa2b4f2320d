// The one bilinear sampler: a feature map as a table with one row per pixel.
#pragma once

#include "sampling/blend.h"

namespace p2o {

// Points in pixel units. The tensors broadcast against each other.
struct Points {
  Values coordinates;  // One per spatial axis, outermost first.
  Value plane;         // image * groups + group, as int32.
  Value inside;        // The points that read the map, the others reading zeros. Absent: all do.
};

// What a NaN or infinite coordinate samples.
enum class NonFinite { kZero, kNaN };

// Whether a point is less than a pixel away from a map of these sizes. False for NaN.
Value Touches(const Values& coordinates, const Dims& sizes);

// The map has a border of zeros, so a tap beyond its edge needs no mask, and an infinite pixel
// reaches only the points that touch it.
class PixelTable {
 public:
  // `x` is [images, channels, ...sizes]. Each group of channels is a plane of its own.
  explicit PixelTable(const Value& x, int64_t groups = 1);

  const Dim& channels() const { return channels_; }
  // Whether BlendPlanes beats BlendRows.
  bool HasShortRows() const;

  // [rows, channels]
  Value Rows() const;
  // [rows, taps * channels]: each pixel with its neighbours, which saves gathers and costs memory.
  Value Patches() const;

  // The row of the pixel at whole coordinates, which lie in [-1, size) where they are inside.
  Value RowAt(const Points& points) const;
  // The 2, 4 or 8 pixels around each point, with weights that add up to `scale`, or to 1.
  Taps Bilinear(const Points& points, NonFinite non_finite, const Value& scale = {}) const;

 private:
  Value x_;
  int64_t groups_;
  Dim channels_;
  Dims sizes_;
  Dims steps_;  // The rows from one plane to the next, then likewise for each axis.
};

}  // namespace p2o
