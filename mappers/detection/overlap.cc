#include "detection/overlap.h"

#include <limits>

#include "core/tuning.h"
#include "detection/lists.h"

namespace p2o {
namespace {

// The edges of P boxes as [P, 1], or of Q boxes as [1, Q], so that the two broadcast.
struct Edges {
  Edges(const Value& boxes, int64_t axis) {
    const Values all = Split(axis == 0 ? boxes : Transpose(boxes, {1, 0}), 1 - axis, {1, 1, 1, 1});
    left = all[0], top = all[1], right = all[2], bottom = all[3];
  }

  Value left, top, right, bottom;
};

Value Touch(const Edges& a, const Edges& b) {
  return Not(Or(Or(Greater(b.left, a.right), Greater(a.left, b.right)),
                Or(Greater(b.top, a.bottom), Greater(a.top, b.bottom))));
}

Value SharedWidth(const Edges& a, const Edges& b) {
  return Minimum(a.right, b.right) - Maximum(a.left, b.left);
}

Value SharedHeight(const Edges& a, const Edges& b) {
  return Minimum(a.bottom, b.bottom) - Maximum(a.top, b.top);
}

Value OverUnion(const Value& shared, const Value& area, const Value& other_area) {
  return shared / (area + other_area - shared);
}

// The vertices of K polygons, each [V, K]. The long axis is last, where element-wise ops are fast.
struct Polygons {
  static Polygons Read(const Value& list) {
    const Value columns = Transpose(list, {1, 0});
    return {Slice(columns, 0, 0, INT64_MAX, 2), Slice(columns, 0, 1, INT64_MAX, 2)};
  }

  Polygons At(const Value& positions) const {
    return {Gather(x, positions, 1), Gather(y, positions, 1)};
  }

  // Each vertex replaced by the one after it.
  Polygons Next() const {
    Ints order;
    const int64_t count = x.FixedSize(0, "the number of vertices");
    for (int64_t i = 1; i <= count; ++i) order.push_back(i % count);
    const Value turned = x.graph().Int64s(order);
    return {Gather(x, turned), Gather(y, turned)};
  }

  Polygons RelativeTo(const Polygons& other) const {
    return {x - Slice(other.x, 0, 0, 1), y - Slice(other.y, 0, 0, 1)};
  }

  Value Bounds() const {
    return Stack({Reduce("ReduceMin", x, {0}), Reduce("ReduceMin", y, {0}),
                  Reduce("ReduceMax", x, {0}), Reduce("ReduceMax", y, {0})},
                 1);
  }

  Value Area() const {
    const Polygons next = Next();
    return Abs(Reduce("ReduceSum", x * next.y - y * next.x, {0})) * 0.5;
  }

  Value x, y;
};

// The sides of polygons, with a new axis that broadcasts against another polygon's sides.
class Sides {
 public:
  Sides(const Polygons& from, int64_t new_axis) {
    const Polygons to = from.Next();
    const auto raised = [&](const Value& x) { return Unsqueeze(x, {new_axis}); };
    x_ = raised(from.x), y_ = raised(from.y);
    const Value end = raised(to.x), run = end - x_;
    left = Minimum(x_, end), right = Maximum(x_, end);
    direction = Cast(Greater(run, 0), run.dtype()) * 2 - 1;
    run_ = Where(Greater(right, left), run, 1), rise_ = raised(to.y) - y_;
  }

  Value HeightAt(const Value& x) const { return y_ + Clamp((x - x_) / run_, 0, 1) * rise_; }

  Value left, right, direction;

 private:
  Value x_, y_, run_, rise_;
};

// A polygon is the signed sum of the regions under its sides. So the area that two share is half
// the signed sum, over all pairs of sides, of the area between the two. This needs no clipping,
// and has no special case for sides that touch or coincide.
Value SharedArea(const Polygons& first, const Polygons& second) {
  const Sides a(first.RelativeTo(first), 1), b(second.RelativeTo(first), 0);
  const Value left = Maximum(a.left, b.left), right = Minimum(a.right, b.right);
  const Value gap_left = a.HeightAt(left) - b.HeightAt(left);
  const Value gap_right = a.HeightAt(right) - b.HeightAt(right);
  const Value gaps = Abs(gap_left) + Abs(gap_right);
  const Value crossing = Relu(-(gap_left * gap_right)) / Maximum(gaps, 1e-30);
  const Value between = Relu(right - left) * (gaps * 0.5 - crossing);
  const Value shared = Abs(Reduce("ReduceSum", between * (a.direction * b.direction), {0, 1}));
  // For polygons that are apart the terms cancel, but for their rounding errors.
  const double noise = left.dtype() == DType::kFloat64 ? 1e-14 : 1e-6;
  return Where(Greater(shared, Reduce("ReduceSum", between, {0, 1}) * noise), shared * 0.5, 0);
}

}  // namespace

Value BoxOverlap(const Value& rows, const Value& columns, Units units) {
  const Edges a(rows, 0), b(columns, 1);
  const Value shared = ToSize(SharedWidth(a, b), units) * ToSize(SharedHeight(a, b), units);
  const Value ratio = OverUnion(shared, Unsqueeze(Area(rows, units), {1}), Area(columns, units));
  return Where(Touch(a, b), ratio, 0);
}

Value ClampedBoxOverlap(const Value& rows, const Value& columns) {
  constexpr double kLowest = std::numeric_limits<float>::lowest();
  const Edges a(rows, 0), b(columns, 1);
  const auto area = [](const Edges& box) {
    return (box.right - box.left) * (box.bottom - box.top);
  };
  const Value shared = Relu(SharedWidth(a, b)) * Relu(SharedHeight(a, b));
  const Value ratio = OverUnion(shared, area(a), area(b));
  return Where(IsNumber(ratio), ratio, kLowest);
}

Value PolygonOverlap(const Value& rows, const Value& columns) {
  Graph& g = rows.graph();
  const int64_t at_once = g.tuning().polygon_pairs;
  const Polygons a = Polygons::Read(rows), b = Polygons::Read(columns);
  const Value area_a = a.Area(), area_b = b.Area();
  const Value have_area = And(Unsqueeze(Greater(area_a, 0), {1}), Greater(area_b, 0));
  const Value near = And(have_area, Touch(Edges(a.Bounds(), 0), Edges(b.Bounds(), 1)));
  const auto ratios_of = [&](const Value& i, const Value& j) {
    return OverUnion(SharedArea(a.At(i), b.At(j)), Gather(area_a, i), Gather(area_b, j));
  };
  if (!ListsCanGrow(g)) {
    const Value all = Iota(g, Product(near.dims()), DType::kInt32), i = all / near.dim(1);
    return Where(near, Reshape(ratios_of(i, all - i * near.dim(1)), near.dims()), 0);
  }
  const Value pairs = g.Op("NonZero", {near});
  const Dim count = pairs.dim(1);
  const auto measure = [&](const Value& number) -> Values {
    const Value some = Gather(pairs, BlockPositions(number, at_once, count), 1);
    return {ratios_of(Gather(some, g.Scalar(DType::kInt64, 0)),
                      Gather(some, g.Scalar(DType::kInt64, 1)))};
  };
  const Value ratios = Collect(CeilDiv(count, at_once), {EmptyList(g, rows.dtype())}, measure)[0];
  return g.Op("ScatterND",
              {Full(g, near.dims(), rows.dtype(), 0), Transpose(pairs, {1, 0}), ratios});
}

}  // namespace p2o
