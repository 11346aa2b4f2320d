#include "core/mapper.h"

namespace p2o {
namespace {

class AffineGrid final : public Mapper {
 public:
  using Mapper::Mapper;

  // Adds one axis at a time, so that only the last sum has the size of the grid.
  void Opset7() override {
    const auto axes = static_cast<int64_t>(sizes_.size());
    Require((axes == 2 || axes == 3) && theta_.rank() == 3, "its grid is neither 2-D nor 3-D");
    const Dims broadcast = Join({{theta_.dim(0), axes}, Dims(axes, 1)});
    const Values columns = SplitEvenly(theta_, 2, axes + 1);  // x, y, maybe z, and the shift
    Value grid = Reshape(columns.back(), broadcast);
    for (int64_t axis = 0; axis < axes; ++axis) {
      const int64_t later_axes = axes - 1 - axis;
      const Value steps = Reshape(Steps(sizes_[axis]), Join({{-1}, Dims(later_axes, 1)}));
      grid = grid + Reshape(columns[later_axes], broadcast) * steps;
    }
    Output("out", MoveAxis(grid, 1, -1));
  }

 private:
  // The normalized coordinates of an axis's pixels.
  Value Steps(const Dim& size) const {
    const DType dtype = theta_.dtype();
    const Value last = (size - 1).Scalar(g, dtype);
    return (Iota(g, size, dtype) * 2 - last) / (align_corners_ ? last : size.Scalar(g, dtype));
  }

  const Value theta_ = Input("theta");
  const Dims sizes_ = Part(InputDims("output_shape"), 2);
  const bool align_corners_ = Attr<bool>("align_corners");
};
P2O_MAPPER(AffineGrid, Signature({"affine_grid"}, {"theta", "output_shape"}, {"out"}).InFloat32());

}  // namespace
}  // namespace p2o
