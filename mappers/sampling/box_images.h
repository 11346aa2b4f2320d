#pragma once

#include "core/layout.h"

namespace p2o {

// The number of the image that each row of `boxes` belongs to, as int64 [boxes]. `boxes_num` counts
// the boxes of each image. If it is absent, all belong to image 0.
Value ImageOfEachBox(const Value& boxes, const Value& boxes_num);

}  // namespace p2o
