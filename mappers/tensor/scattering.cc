#include "tensor/scattering.h"

#include <algorithm>

#include "math/precision.h"
#include "tensor/indexing.h"

namespace p2o {
namespace {

struct Reduction {
  const char* name;
  int lowest_opset;
  Value (*apply)(const Value&, const Operand&);
};

Reduction ReductionOf(Combine combine) {
  if (combine == Combine::kAdd) return {"add", 16, operator+};
  if (combine == Combine::kMultiply) return {"mul", 16, operator*};
  return combine == Combine::kMax ? Reduction{"max", 18, Maximum} : Reduction{"min", 18, Minimum};
}

bool IsNative(const Graph& g, Combine combine) {
  if (combine == Combine::kAssign) return true;
  return g.opset() >= ReductionOf(combine).lowest_opset && !g.HasQuirk("no_scatter_reduction");
}

Value ForReducing(const Value& x) { return AsNumber(Widened(x)); }

// Running totals within each run of equal `rows`. The reach doubles until it spans the longest run.
Value ScanRuns(const Value& rows, const Value& updates, const Reduction& reduction) {
  Graph& g = rows.graph();
  const Value own = Iota(g, rows.dim(0));
  const auto pass = [&](const Value& /*iteration*/, const Values& carried) -> Values {
    const Value &reach = carried[0], &totals = carried[1];
    const Value earlier = Maximum(own - reach, 0);
    const Value in_run = And(GreaterOrEqual(own, reach), Equal(Gather(rows, earlier), rows));
    const Value merged = reduction.apply(totals, Gather(totals, earlier));
    return {Greater(Reduce("ReduceSum", Cast(in_run, DType::kInt32), {0}), 0), reach * 2,
            Where(AlongAxis(in_run, 0, totals.rank()), merged, totals)};
  };
  return g.Loop(g.Scalar(DType::kInt64, 64), {}, {g.Scalar(DType::kInt64, 1), updates}, pass)[1];
}

// Without a reducing scatter: sort the updates by row, and write each row's total once.
Value ScatterSorted(const Value& x, const Value& rows, const Value& updates, Combine combine) {
  Graph& g = x.graph();
  const Reduction reduction = ReductionOf(combine);
  // The extra row keeps TopK's input from being empty, and ends the last run.
  const Value keys = Concat({rows, g.Int64s({-1})}, 0);
  const Values sorted = g.Ops("TopK", {keys, keys.dim(0).Tensor(g)}, {{"axis", 0}}, 2);
  const Value ordered = Slice(sorted[0], 0, 0, -1), next = Slice(sorted[0], 0, 1, INT64_MAX);
  const Value totals = ScanRuns(ordered, Gather(updates, Slice(sorted[1], 0, 0, -1)), reduction);
  const Value run_ends = Squeeze(NonZero(Greater(ordered, next)), {0});
  const Value targets = Gather(ordered, run_ends);
  const Value results = reduction.apply(Gather(x, targets), Gather(totals, run_ends));
  return ScatterRows(x, targets, results, Combine::kAssign);
}

// `type` is ScatterElements or ScatterND.
Value NativeScatter(const char* type, const Value& x, const Value& indices, const Value& updates,
                    Combine combine, Attributes attributes = {}) {
  if (combine == Combine::kAssign) return x.graph().Op(type, {x, indices, updates}, attributes);
  attributes.emplace_back("reduction", ReductionOf(combine).name);
  const Values inputs = {ForReducing(x), indices, ForReducing(updates)};
  return Cast(x.graph().Op(type, inputs, attributes), x.dtype());
}

Value Matrix(const Value& x, size_t row_axes) {
  return x.graph().Op("Flatten", {x}, {{"axis", static_cast<int64_t>(row_axes)}});
}

// Reshape reads a size of 0 as its input's size there, so an empty input is emptied on every axis.
Value ShapedLike(const Value& flat, const Value& x) {
  if (std::count(x.shape().begin(), x.shape().end(), Value::kUnknownSize) < 2) {
    return Reshape(flat, x.dims());
  }
  const Value column = Reshape(flat, Join({{-1}, Dims(x.rank() - 1, 1)}));
  const Dim any = Min(column.dim(0), 1);
  return Reshape(Expand(column, Join({{1}, Dims(x.rank() - 1, any)})), x.dims());
}

}  // namespace

Value ScatterAlong(const Value& x, const Value& indices, const Value& updates, int64_t axis,
                   Combine combine) {
  if (IsNative(x.graph(), combine)) {
    return NativeScatter("ScatterElements", x, indices, updates, combine, {{"axis", x.Axis(axis)}});
  }
  const Value positions = Reshape(FlatPositionsAlong(x, indices, axis), {-1});
  return ShapedLike(ScatterRows(Reshape(x, {-1}), positions, Reshape(updates, {-1}), combine), x);
}

Value ScatterRows(const Value& x, const Value& rows, const Value& updates, Combine combine) {
  if (!IsNative(x.graph(), combine)) {
    const Value forward = FromFront(rows, x.dim(0));
    return Cast(ScatterSorted(ForReducing(x), forward, ForReducing(updates), combine), x.dtype());
  }
  if (x.graph().HasQuirk("racing_scatter")) {
    const Value indices = Expand(AlongAxis(rows, 0, x.rank()), updates.dims());
    return ScatterAlong(x, indices, updates, 0, combine);
  }
  return NativeScatter("ScatterND", x, Unsqueeze(Cast(rows, DType::kInt64), {1}), updates, combine);
}

Value ScatterAt(const Value& x, const Values& coordinates, const Value& updates, Combine combine) {
  const Value positions = FlatPositions(x, coordinates);
  const Value written = ScatterRows(Matrix(x, coordinates.size()), Reshape(positions, {-1}),
                                    Matrix(updates, positions.rank()), combine);
  return ShapedLike(written, x);
}

}  // namespace p2o
