#include "tensor/span.h"

namespace p2o {
namespace {

// Paddle writes an open end as the largest int32 or int64.
constexpr int64_t kOpenEnd = INT32_MAX;

// -1 for a negative number, and 0 for any other.
Dim NegativeFlag(const Dim& number) { return Max(Min(number, 0), -1); }

// `shift` is -1 for a backward slice, which runs from size - 1 down to -1, and 0 otherwise.
Dim LoweredValue(const Dim& bound, const Dim& size, const Dim& shift) {
  if (!bound.known()) return Min(Max(bound - NegativeFlag(bound) * size, shift), size + shift);
  if (bound.number() >= kOpenEnd) return size + shift;
  if (bound.number() <= -kOpenEnd) return shift;
  if (bound.Is(0) && shift.Is(0)) return 0;
  return bound.number() < 0 ? Max(bound + size, shift) : Min(bound, size + shift);
}

}  // namespace

Span Span::Of(const Dim& size, const Dim& start, const Dim& end, const Dim& step) {
  Require(!step.Is(0), "a slice has a step of zero");
  const Dim shift = NegativeFlag(step), sign = 1 + 2 * shift;
  const Dim first = LoweredValue(start, size, shift), last = LoweredValue(end, size, shift);
  const Dim count = (last - first + (step - sign)) / step;
  return {first, first.Is(0) && shift.Is(0) ? count : Max(count, 0), step};
}

Value Span::Read(const Value& x, int64_t axis) const {
  if (count.Is(0)) return Slice(x, axis, 0, 0);
  if (step.known() && step.number() > 0) return Slice(x, axis, first, first + count * step, step);
  return Gather(x, Iota(x.graph(), count) * step + first, axis);
}

Value Span::Write(const Value& x, int64_t axis, const Value& part) const {
  if (count.Is(0)) return x;
  const Dim size = x.dim(axis);
  if (step.Is(1) && first.known() && count.known() && size.known()) {
    Values parts = {part};
    if (!first.Is(0)) parts.insert(parts.begin(), Slice(x, axis, 0, first));
    if (!(first + count).Is(size.number())) parts.push_back(Slice(x, axis, first + count, size));
    return Concat(parts, axis);
  }
  // Each entry of the result is picked from x or from the part, laid end to end.
  const Value own = Iota(x.graph(), size), offset = own - first;
  const Value in_part = step.Is(1) ? offset : offset / step;
  Value written = And(Greater(in_part, -1), Less(in_part, count));
  if (!step.Is(1)) written = And(written, Equal(in_part * step, offset));
  return Gather(Concat({x, part}, axis), Where(written, in_part + size, own), axis);
}

}  // namespace p2o
