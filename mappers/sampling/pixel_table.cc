#include "sampling/pixel_table.h"

#include <cstdint>

namespace p2o {
namespace {

// Points outside are sent to row 0. Two pixels before the map make all their taps zero.
constexpr int64_t kBefore = 2, kAfter = 1;

// From a point's first tap to each of its taps, in rows.
Dims TapOffsets(const Dims& steps) {
  Dims offsets = {0};
  for (const Dim& step : steps) {
    Dims finer;
    for (const Dim& offset : offsets) finer.insert(finer.end(), {offset, offset + step});
    offsets = finer;
  }
  return offsets;
}

}  // namespace

Value Touches(const Values& coordinates, const Dims& sizes) {
  Value all;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Value within = And(Greater(coordinates[axis], -1), Less(coordinates[axis], sizes[axis]));
    all = all ? And(all, within) : within;
  }
  return all;
}

PixelTable::PixelTable(const Value& x, int64_t groups)
    : x_(x), groups_(groups), channels_(x.dim(1) / groups), sizes_(Part(x.dims(), 2)), steps_{1} {
  for (auto size = sizes_.rbegin(); size != sizes_.rend(); ++size) {
    steps_.insert(steps_.begin(), steps_.front() * (*size + (kBefore + kAfter)));
  }
  const Dim rows = x.dim(0) * groups * steps_.front();
  Require(!rows.known() || rows.number() <= INT32_MAX, "its input has more than 2^31 pixels");
}

bool PixelTable::HasShortRows() const {
  return channels_.known() && channels_.number() < x_.graph().tuning().shortest_long_row;
}

Value PixelTable::Rows() const {
  const Value planes = Reshape(x_, Join({{x_.dim(0) * groups_, channels_}, sizes_}));
  const auto on_sizes = [&](int64_t width) { return Join({{0, 0}, Dims(sizes_.size(), width)}); };
  const Value padded = Pad(planes, on_sizes(kBefore), on_sizes(kAfter));
  return Reshape(MoveAxis(padded, 1, -1), {-1, channels_});
}

// One Gather, which threads can share, in place of shifted copies.
Value PixelTable::Patches() const {
  Graph& g = x_.graph();
  const Dims offsets = TapOffsets(Part(steps_, 1));
  const Dim count = Max(x_.dim(0) * groups_ * steps_[0] - offsets.back(), 0);
  const Value pixels =
      Unsqueeze(Iota(g, count, DType::kInt32), {1}) + Cast(ToTensor(g, offsets), DType::kInt32);
  return Reshape(Gather(Rows(), pixels), {-1, channels_ * static_cast<int64_t>(offsets.size())});
}

// In int32 throughout: float32 cannot count the rows of a large batch.
Value PixelTable::RowAt(const Points& points) const {
  Dim origin = 0;
  for (const Dim& step : Part(steps_, 1)) origin = origin + step * kBefore;
  Value row = points.plane * steps_[0] + origin;
  for (size_t axis = 0; axis < sizes_.size(); ++axis) {
    const Value whole = Cast(points.coordinates[axis], DType::kInt32);
    row = row + (steps_[axis + 1].Is(1) ? whole : whole * steps_[axis + 1]);
  }
  return points.inside ? row * Cast(points.inside, DType::kInt32) : row;
}

Taps PixelTable::Bilinear(const Points& points, NonFinite non_finite, const Value& scale) const {
  Points corner = points;
  Values weights = {scale};
  for (Value& coordinate : corner.coordinates) {
    const Value below = Floor(coordinate);
    Value fraction = coordinate - below;
    if (non_finite == NonFinite::kZero) fraction = FractionOrZero(points.inside, fraction);
    Values finer;
    for (const Value& weight : weights) {
      const Value far = weight ? weight * fraction : fraction;
      finer.insert(finer.end(), {weight ? weight - far : 1 - far, far});
    }
    weights = finer;
    coordinate = below;
  }
  const Value first = RowAt(corner);
  const Dims offsets = TapOffsets(Part(steps_, 1));
  Taps taps;
  for (size_t i = 0; i < weights.size(); ++i) {
    taps.push_back({i == 0 ? first : first + offsets[i], weights[i]});
  }
  return taps;
}

}  // namespace p2o
