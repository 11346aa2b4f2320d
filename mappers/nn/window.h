// A window that slides over the spatial axes of a channels-first tensor.
#pragma once

#include "nn/image.h"

namespace p2o {

struct SlidingWindow {
  // `paddings` holds one number for each axis, or a pair (before, after). `algorithm` is EXPLICIT,
  // VALID or SAME. Empty `dilations` are all 1.
  SlidingWindow(Dims sizes, Ints kernel, Ints strides, Ints dilations, const Ints& paddings,
                const std::string& algorithm = "EXPLICIT");

  size_t rank() const { return sizes.size(); }
  int64_t Extent(size_t axis) const { return dilations[axis] * (kernel[axis] - 1) + 1; }
  // How many places the window takes on an axis.
  Dim Count(size_t axis) const;
  Dims Counts() const;
  // The attributes of ONNX's Conv and pools for the padding, if there are any that say it.
  std::optional<Attribute> OnnxPadding() const;
  Value Padded(const Value& x) const;
  // [N, C, sizes...] to [N, C * taps, places].
  Value Columns(const Value& x) const;

  Dims sizes;
  Ints kernel, strides, dilations;
  Dims before, after;
  bool same;
};

}  // namespace p2o
