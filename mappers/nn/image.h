// Tensors with a batch axis, a channel axis and spatial axes.
#pragma once

#include "core/layout.h"

namespace p2o {

// Where Paddle's `data_format` puts the channels. ONNX's ops want them on axis 1.
class ChannelOrder {
 public:
  explicit ChannelOrder(const std::string& format) : last_(format == "NHWC" || format == "NDHWC") {
    Require(last_ || format == "NCHW" || format == "NCDHW" || format == "AnyLayout" ||
                format == "ANYLAYOUT",
            "its data format is not known");
  }

  bool last() const { return last_; }
  int64_t first_spatial_axis() const { return last_ ? 1 : 2; }
  Value ToOnnx(const Value& x) const { return last_ ? MoveAxis(x, -1, 1) : x; }
  Value FromOnnx(const Value& x) const { return last_ ? MoveAxis(x, 1, -1) : x; }

 private:
  bool last_;
};

inline void RequireRank(const Value& x, int64_t rank) {
  Require(x.rank() == rank, "an operand does not have " + std::to_string(rank) + " axes");
}

// A vector, shaped to broadcast along `axis` of `x`.
inline Value ViewedAgainst(const Value& vector, const Value& x, int64_t axis) {
  Dims dims(x.rank() - x.Axis(axis), 1);
  dims[0] = -1;
  return Reshape(vector, dims);
}

}  // namespace p2o
