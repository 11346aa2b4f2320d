// What roi_pool and psroi_pool share: each box is cut into bins of whole pixels.
#pragma once

#include "core/mapper.h"
#include "detection/boxes.h"
#include "sampling/box_images.h"

namespace p2o {

class BinPooling : public Mapper {
 public:
  explicit BinPooling(const MapperContext& context);

 protected:
  // The pixels [begin, end) of each box's bins along one axis: floats [R, bins], not yet clipped.
  struct Spans {
    Value begin, end;
  };
  // Given 0 for x or 1 for y, and the number of bins along that axis.
  using SpansOn = std::function<Spans(int64_t axis, int64_t bins)>;
  using Combine = std::function<Value(const Value& so_far, const Value& pixels)>;

  struct Folded {
    Value values;  // [R, C, height, width]
    Value pixels;  // In each bin: [R, 1, height, width].
  };

  // One coordinate of [R, 2] points, as [R, 1].
  static Value Coordinate(const Value& points, int64_t axis);

  // Combines the pixels of all bins at once, one place in the bin after another. `planes` is
  // [N, P, H, W, C], where P is 1, or gives each bin a plane of its own.
  Folded Fold(const Value& planes, const SpansOn& spans_on, double neutral,
              const Combine& combine) const;

  const Value x_ = Input("x"), counts_ = OptionalInput("boxes_num");
  const Value boxes_ = BoxesOfKnownImages(x_, Input("boxes"), counts_);
  const int64_t height_ = Attr<int64_t>("pooled_height"), width_ = Attr<int64_t>("pooled_width");
  const double scale_ = Attr<double>("spatial_scale");
};

}  // namespace p2o
