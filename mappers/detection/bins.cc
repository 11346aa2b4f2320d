#include "detection/bins.h"

namespace p2o {

BinPooling::BinPooling(const MapperContext& context) : Mapper(context) {
  constexpr int64_t kMostBins = 1024;
  RequireShape(x_, "x", 4);
  RequireShape(boxes_, "boxes", 2, 4);
  Require(std::min(height_, width_) > 0 && std::max(height_, width_) <= kMostBins && scale_ > 0,
          "its output size or spatial_scale is out of range");
}

Value BinPooling::Coordinate(const Value& points, int64_t axis) {
  return Slice(points, 1, axis, axis + 1);
}

BinPooling::Folded BinPooling::Fold(const Value& planes, const SpansOn& spans_on, double neutral,
                                    const Combine& combine) const {
  const DType dtype = planes.dtype();
  const Dim map_height = planes.dim(2), map_width = planes.dim(3), channels = planes.dim(4);
  // The first pixel and the length of the bins, to broadcast to [R, height, width].
  const auto clipped = [&](int64_t axis, int64_t bins, const Dim& size) {
    const Spans spans = spans_on(axis, bins);
    const auto inside = [&](const Value& edge) {
      return Unsqueeze(Where(Greater(edge, 0), Minimum(edge, size), 0), {axis + 1});
    };
    const Value begin = inside(spans.begin);
    return std::pair(Cast(begin, DType::kInt64), Relu(inside(spans.end) - begin));
  };
  const auto [left, widths] = clipped(0, width_, map_width);
  const auto [top, heights] = clipped(1, height_, map_height);

  Value plane = Unsqueeze(ImageOfEachBox(boxes_, counts_), {1, 2}) * planes.dim(1);
  if (!planes.dim(1).Is(1)) plane = plane + Reshape(Iota(g, height_ * width_), {height_, width_});
  const Value first = (plane * map_height + top) * map_width + left;
  const Value pixels = heights * widths;
  const Value counts = Cast(pixels, DType::kInt64);
  const Value row_length = Cast(Maximum(widths, 1), DType::kInt64);

  // A bin that has run out of pixels reads the table's last row, which changes nothing.
  const Value table =
      Concat({Reshape(planes, {-1, channels}), Full(g, {1, channels}, dtype, neutral)}, 0);
  const Value spare_row = (table.dim(0) - 1).Scalar(g);
  const Value all_counts = Concat({Reshape(pixels, {-1}), Full(g, {1}, dtype, 0)}, 0);
  const Value steps = Cast(Reduce("ReduceMax", all_counts, {0}), DType::kInt64);
  const auto add_pixel = [&](const Value& step, const Values& so_far) -> Values {
    const Value down = step / row_length;
    const Value row = first + down * map_width + (step - down * row_length);
    const Value read = Gather(table, Where(Greater(counts, step), row, spare_row));
    return {g.Scalar(DType::kBool, 1), combine(so_far[0], read)};
  };
  const Value start = Full(g, {boxes_.dim(0), height_, width_, channels}, dtype, neutral);
  return {Transpose(g.Loop(steps, {}, {start}, add_pixel)[0], {0, 3, 1, 2}),
          Unsqueeze(pixels, {1})};
}

}  // namespace p2o
