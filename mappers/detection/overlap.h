// Intersection over union, of each of P shapes with each of Q others, as a [P, Q] matrix.
#pragma once

#include "detection/boxes.h"

namespace p2o {

// False for NaN.
inline Value IsNumber(const Value& x) { return Equal(x, x); }

// As multiclass_nms3, matrix_nms and generate_proposals have it: 0 for boxes that do not touch, NaN
// for two that touch and have no area, and any number at all for inverted ones.
Value BoxOverlap(const Value& rows, const Value& columns, Units units);

// As the nms op has it: an inverted box intersects nothing, and 0 / 0 is below every threshold.
Value ClampedBoxOverlap(const Value& rows, const Value& columns);

// Of polygons (x1, y1, x2, y2 ...) that do not cross themselves. They need not be convex.
Value PolygonOverlap(const Value& rows, const Value& columns);

}  // namespace p2o
