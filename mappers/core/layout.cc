#include "core/layout.h"

#include <algorithm>
#include <numeric>

namespace p2o {
namespace {

constexpr int64_t kLargestConstant = 1 << 20;

Ints Sequence(int64_t count) {
  Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// Squeeze and Unsqueeze take their axes as an input from opset 13.
Value WithAxes(const char* type, const Value& x, Ints axes) {
  if (axes.empty()) return x;
  std::sort(axes.begin(), axes.end());
  Graph& g = x.graph();
  return g.opset() >= 13 ? g.Op(type, {x, g.Int64s(axes)}) : g.Op(type, {x}, {{"axes", axes}});
}

// The first `count` elements of a 1-D tensor that has more, without a run-time Slice: they are the
// first row of a matrix of that width. One spare column keeps the width above zero.
Value LeadingElements(const Value& x, const Dim& count) {
  Graph& g = x.graph();
  const Dim length = x.dim(0), width = count + 1;
  const Value padded = Concat({x, Full(g, {width - length % width}, x.dtype(), 0)}, 0);
  const Value row = Gather(Reshape(padded, {-1, width}), g.Scalar(DType::kInt64, 0));
  return Slice(row, 0, 0, -1);
}

// Counts in base 1024, one digit at a time, in linear time and with the ops of opset 7.
Value IotaByDigits(Graph& g, const Dim& count) {
  constexpr int64_t kBase = 1024;
  const Value digits = Iota(g, kBase, DType::kInt32);
  Value numbers = digits;
  for (int64_t weight : {kBase * kBase, kBase}) {
    const Value leading = LeadingElements(numbers, count / weight + 1);
    numbers = Reshape(Unsqueeze(leading, {1}) * kBase + digits, {-1});
  }
  return LeadingElements(numbers, count);
}

// Where Python's x[begin:end:step] starts or stops on an axis of `size`.
Dim SliceBound(const Dim& bound, const Dim& size, bool backward) {
  const Dim bounded = Max(Min(bound, size), -1 - size);
  const Dim forward = bounded - Max(Min(bounded, 0), -1) * size;
  return backward ? Min(forward, size - 1) : Max(forward, 0);
}

Dim BroadcastSize(const Dim& a, const Dim& b) {
  if (a.Is(1) || b.Is(1)) return a.Is(1) ? b : a;
  if (a.known() || b.known()) return a.known() ? a : b;
  return Max(a, b) * Min(a * b, 1);  // 1 against 0 gives 0.
}

Dims WithRank(const Dims& dims, size_t rank) {
  return Join({Dims(std::max(rank, dims.size()) - dims.size(), 1), dims});
}

}  // namespace

Value Reshape(const Value& x, const Dims& dims) {
  Graph& g = x.graph();
  const auto count = [&](auto matches) { return std::count_if(dims.begin(), dims.end(), matches); };
  const auto unknown = count([](const Dim& dim) { return !dim.known() || dim.Is(-1); });
  if (count([](const Dim& dim) { return dim.Is(0); }) > 0) {
    Require(count([](const Dim& dim) { return dim.Is(-1); }) == 0, "an empty tensor has no size");
    return Full(g, dims, x.dtype(), 0);
  }
  if (unknown > 1) return g.Op("Reshape", {x, ToTensor(g, dims)});
  Ints sizes;
  for (const Dim& dim : dims) sizes.push_back(dim.known() ? dim.number() : -1);
  return g.Op("Reshape", {x, g.Int64s(sizes)});
}

Value Transpose(const Value& x, const Ints& order) {
  Ints forward;
  for (int64_t axis : order) forward.push_back(x.Axis(axis));
  if (forward == Sequence(x.rank())) return x;
  return x.graph().Op("Transpose", {x}, {{"perm", forward}});
}

Value MoveAxis(const Value& x, int64_t from, int64_t to) {
  Ints order = Sequence(x.rank());
  order.erase(order.begin() + x.Axis(from));
  order.insert(order.begin() + x.Axis(to), x.Axis(from));
  return Transpose(x, order);
}

Value Squeeze(const Value& x, const Ints& axes) {
  Ints forward;
  for (int64_t axis : axes) forward.push_back(x.Axis(axis));
  return WithAxes("Squeeze", x, forward);
}

Value Unsqueeze(const Value& x, const Ints& axes) {
  const int64_t rank = x.rank() + static_cast<int64_t>(axes.size());
  Ints forward;
  for (int64_t axis : axes) forward.push_back(axis < 0 ? axis + rank : axis);
  return WithAxes("Unsqueeze", x, forward);
}

Value Concat(const Values& parts, int64_t axis) {
  Require(!parts.empty(), "there is nothing to concatenate");
  if (parts.size() == 1) return parts[0];
  return parts[0].graph().Op("Concat", parts, {{"axis", parts[0].Axis(axis)}});
}

Value Stack(const Values& parts, int64_t axis) {
  Values raised;
  for (const Value& part : parts) raised.push_back(Unsqueeze(part, {axis}));
  return Concat(raised, axis);
}

Values Split(const Value& x, int64_t axis, const Dims& sizes) {
  if (sizes.size() == 1) return {x};
  Graph& g = x.graph();
  const auto count = static_cast<int64_t>(sizes.size());
  if (g.opset() >= 13) {
    return g.Ops("Split", {x, ToTensor(g, sizes)}, {{"axis", x.Axis(axis)}}, count);
  }
  if (const auto known = KnownInts(sizes)) {
    return g.Ops("Split", {x}, {{"axis", x.Axis(axis)}, {"split", *known}}, count);
  }
  Values parts;
  Dim begin = 0;
  for (const Dim& size : sizes) {
    parts.push_back(Slice(x, axis, begin, begin + size));
    begin = begin + size;
  }
  return parts;
}

Values SplitEvenly(const Value& x, int64_t axis, int64_t count) {
  Require(count >= 1 && count <= kLargestConstant, "the number of parts is out of range");
  if (count == 1) return {x};
  Graph& g = x.graph();
  const int64_t size = x.shape()[x.Axis(axis)];
  if (size != Value::kUnknownSize) {
    Require(size % count == 0, "an axis does not divide into equal parts");
    return Split(x, axis, Dims(count, size / count));
  }
  // Split-18 with `num_outputs` refuses an empty axis.
  if (g.opset() >= 18) return Split(x, axis, Dims(count, x.dim(axis) / count));
  return g.Ops("Split", {x}, {{"axis", x.Axis(axis)}}, count);
}

Value Slice(const Value& x, int64_t axis, const Dim& begin, const Dim& end, const Dim& step) {
  Graph& g = x.graph();
  axis = x.Axis(axis);
  Require(!step.Is(0), "a slice has a step of zero");
  // Given constant bounds, ONNX infers that Slice-10 leaves an axis of unknown size as it is.
  const bool is_misread =
      g.opset() == 10 && x.shape()[axis] == Value::kUnknownSize && KnownInts({begin, end, step});
  if (g.opset() >= 10 && !is_misread) {
    Values inputs = {x, begin.Tensor(g), end.Tensor(g), g.Int64s({axis})};
    if (!step.Is(1)) inputs.push_back(step.Tensor(g));
    return g.Op("Slice", inputs);
  }
  if (!is_misread && begin.known() && end.known() && step.Is(1)) {
    return g.Op(
        "Slice", {x},
        {{"starts", Ints{begin.number()}}, {"ends", Ints{end.number()}}, {"axes", Ints{axis}}});
  }
  const bool backward = step.number() < 0;
  const Dim size = x.dim(axis);
  const Dim first = SliceBound(begin, size, backward), last = SliceBound(end, size, backward);
  const Dim count = backward ? CeilDiv(first - last, 0 - step) : CeilDiv(last - first, step);
  return Gather(x, Iota(g, Max(count, 0)) * step + first, axis);
}

Value Gather(const Value& x, const Value& indices, int64_t axis) {
  return x.graph().Op("Gather", {x, indices}, {{"axis", x.Axis(axis)}});
}

Value Pad(const Value& x, const Dims& before, const Dims& after, double fill) {
  Graph& g = x.graph();
  const Dims pads = Join({before, after});
  Require(static_cast<int64_t>(pads.size()) == 2 * x.rank(), "the padding does not fit the rank");
  const auto known = KnownInts(pads);
  if (known == Ints(pads.size(), 0)) return x;
  if (g.opset() >= 11 && g.Has("Pad", x.dtype())) {
    if (fill == 0) return g.Op("Pad", {x, ToTensor(g, pads)});
    return g.Op("Pad", {x, ToTensor(g, pads), g.Scalar(x.dtype(), fill)});
  }
  if (g.opset() < 11 && known && x.dtype() == DType::kFloat32) {
    return g.Op("Pad", {x}, {{"pads", *known}, {"value", fill}});
  }
  Value padded = x;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto border = [&](const Dim& width) {
      Dims dims = padded.dims();
      dims[axis] = width;
      return Full(g, dims, x.dtype(), fill);
    };
    Values parts = {padded};
    if (!before[axis].Is(0)) parts.insert(parts.begin(), border(before[axis]));
    if (!after[axis].Is(0)) parts.push_back(border(after[axis]));
    padded = Concat(parts, axis);
  }
  return padded;
}

Value Tile(const Value& x, const Dims& repeats) {
  if (KnownInts(repeats) == Ints(repeats.size(), 1)) return x;
  return x.graph().Op("Tile", {x, ToTensor(x.graph(), repeats)});
}

Value Expand(const Value& x, const Dims& dims) {
  Graph& g = x.graph();
  if (dims.empty()) return x;
  if (g.Has("Expand")) return g.Op("Expand", {x, ToTensor(g, dims)});
  const Dims wanted = WithRank(dims, x.rank());
  const Value raised = Unsqueeze(x, Sequence(static_cast<int64_t>(wanted.size()) - x.rank()));
  Dims repeats;
  for (int64_t axis = 0; axis < raised.rank(); ++axis) {
    const Dim size = raised.dim(axis);
    repeats.push_back(wanted[axis].Is(1) || (size.known() && !size.Is(1))
                          ? 1
                          : BroadcastSize(size, wanted[axis]) / Max(size, 1));
  }
  return Tile(raised, repeats);
}

Values BroadcastTogether(const Values& values) {
  Dims common;
  for (const Value& value : values) {
    const Dims dims = WithRank(value.dims(), common.size());
    common = WithRank(common, dims.size());
    for (size_t i = 0; i < dims.size(); ++i) common[i] = BroadcastSize(common[i], dims[i]);
  }
  Values expanded;
  for (const Value& value : values) expanded.push_back(Expand(value, common));
  return expanded;
}

Value Full(Graph& g, const Dims& dims, DType dtype, double fill) {
  if (dims.empty() || !g.Has("ConstantOfShape")) return Expand(g.Scalar(dtype, fill), dims);
  const Value element = g.Constant(dtype, {1}, Floats{fill});
  return g.Op("ConstantOfShape", {ToTensor(g, dims)}, {{"value", element}});
}

Value Iota(Graph& g, const Dim& count, DType dtype) {
  if (count.known()) {
    Require(count.number() >= 0, "a count is negative");
    if (count.number() <= kLargestConstant) {
      return g.Constant(dtype, {count.number()}, Sequence(count.number()));
    }
  }
  if (g.Has("Range")) {
    const Value zero = g.Scalar(DType::kInt64, 0), one = g.Scalar(DType::kInt64, 1);
    return Cast(g.Op("Range", {zero, count.Scalar(g), one}), dtype);
  }
  if (g.Has("NonZero")) {
    return Cast(Squeeze(g.Op("NonZero", {Full(g, {count}, DType::kFloat32, 1)}), {0}), dtype);
  }
  return Cast(IotaByDigits(g, count), dtype);
}

}  // namespace p2o
