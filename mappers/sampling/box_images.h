#pragma once

#include "core/layout.h"

namespace p2o {

// Limits for the support table.
constexpr char kOneImage[] =
    "without boxes_num, the model fails when it runs on more than one image";

// `boxes`. Without `boxes_num`, the graph fails unless `x` is one image.
Value BoxesOfKnownImages(const Value& x, const Value& boxes, const Value& boxes_num);

// The number of the image that each row of `boxes` belongs to, as int64 [boxes]. `boxes_num` counts
// the boxes of each image. If it is absent, all belong to image 0.
Value ImageOfEachBox(const Value& boxes, const Value& boxes_num);

}  // namespace p2o
