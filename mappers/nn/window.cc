#include "nn/window.h"

#include <algorithm>

namespace p2o {
namespace {

void RequireWithin(const Ints& numbers, size_t count, int64_t lowest, const std::string& what) {
  const auto fits = [&](int64_t number) { return number >= lowest && number < (1 << 24); };
  Require(numbers.size() == count && std::all_of(numbers.begin(), numbers.end(), fits),
          "its " + what + " are out of range, or do not fit the input's rank");
}

}  // namespace

SlidingWindow::SlidingWindow(Dims input_sizes, Ints kernel_sizes, Ints steps, Ints gaps,
                             const Ints& paddings, const std::string& algorithm)
    : sizes(std::move(input_sizes)),
      kernel(std::move(kernel_sizes)),
      strides(std::move(steps)),
      dilations(std::move(gaps)),
      same(algorithm == "SAME") {
  Require(same || algorithm == "VALID" || algorithm == "EXPLICIT", "its padding is not known");
  if (same || dilations.empty()) dilations.assign(rank(), 1);  // As Paddle does for SAME.
  const bool paired = paddings.size() != rank();
  RequireWithin(kernel, rank(), 1, "kernel sizes");
  RequireWithin(strides, rank(), 1, "strides");
  RequireWithin(dilations, rank(), 1, "dilations");
  RequireWithin(paddings, paired ? 2 * rank() : rank(), 0, "paddings");
  for (size_t i = 0; i < rank(); ++i) {
    if (algorithm == "EXPLICIT") {
      before.push_back(paddings[paired ? 2 * i : i]);
      after.push_back(paddings[paired ? 2 * i + 1 : i]);
      continue;
    }
    Dim total = 0;
    if (same && kernel[i] > 1) {
      const Dim last_step = strides[i] == 1 ? 1 : (sizes[i] - 1) % strides[i] + 1;
      total = Max(kernel[i] - last_step, 0);
    }
    before.push_back(total / 2);
    after.push_back(total - total / 2);
  }
}

Dim SlidingWindow::Count(size_t axis) const {
  return (sizes[axis] + (before[axis] + after[axis] - Extent(axis))) / strides[axis] + 1;
}

std::optional<Attribute> SlidingWindow::OnnxPadding() const {
  if (const auto pads = KnownInts(Join({before, after}))) return Attribute("pads", *pads);
  // Where the kernel is shorter than the stride, runtimes may pad by a negative amount.
  const bool covers =
      std::equal(kernel.begin(), kernel.end(), strides.begin(), std::greater_equal());
  return same && covers ? std::optional(Attribute("auto_pad", "SAME_UPPER")) : std::nullopt;
}

Value SlidingWindow::Padded(const Value& x) const {
  return Pad(x, Join({{0, 0}, before}), Join({{0, 0}, after}));
}

Dims SlidingWindow::Counts() const {
  Dims counts;
  for (size_t axis = 0; axis < rank(); ++axis) counts.push_back(Count(axis));
  return counts;
}

Value SlidingWindow::Columns(const Value& x) const {
  Graph& g = x.graph();
  Value patches = Padded(x);  // Each spatial axis becomes two: the tap and the place.
  for (size_t axis = rank(); axis-- > 0;) {
    const Value taps = Unsqueeze(Iota(g, kernel[axis]) * dilations[axis], {1});
    patches = Gather(patches, taps + Iota(g, Count(axis)) * strides[axis], 2 + axis);
  }
  Ints order = {0, 1};
  for (int64_t first : {2, 3}) {
    for (int64_t axis = first; axis < patches.rank(); axis += 2) order.push_back(axis);
  }
  return Reshape(Transpose(patches, order),
                 {x.dim(0), x.dim(1) * Product(ToDims(kernel)), Product(Counts())});
}

}  // namespace p2o
