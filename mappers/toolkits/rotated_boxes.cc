// PaddleDetection's custom ops on rotated boxes: centre x and y, width, height, angle in radians.

#include "core/mapper.h"
#include "detection/greedy.h"
#include "detection/lists.h"

namespace p2o {
namespace {

constexpr char kLimits[] = "checked against a formula read from PaddleDetection's kernel";

// [boxes, 8]. In float64 where there is that, since small boxes may lie far from the origin.
Value Corners(const Value& boxes) {
  Graph& g = boxes.graph();
  RequireShape(boxes, "boxes", 2, 5);
  const DType dtype = g.Has("Mul", DType::kFloat64) ? DType::kFloat64 : boxes.dtype();
  const Values given = SplitEvenly(boxes, 1, 5);
  const auto wide = [&](const Value& x) { return Cast(x, dtype); };
  const auto signs = [&](const Floats& numbers) { return g.Constant(dtype, {4}, numbers); };
  // A box without area overlaps nothing.
  const Value half = wide(Greater(given[2] * given[3], 1e-14)) * 0.5;
  const Value along = wide(given[2]) * half * signs({-1, -1, 1, 1});
  const Value across = wide(given[3]) * half * signs({1, -1, -1, 1});
  const Value cosine = wide(g.Op("Cos", {given[4]})), sine = wide(g.Op("Sin", {given[4]}));
  const Value x = wide(given[0]) + along * cosine - across * sine;
  const Value y = wide(given[1]) + along * sine + across * cosine;
  return g.Op("Flatten", {Stack({x, y}, 2)});
}

class RotatedOverlap final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    const Value rows = Input("RBox1");
    Output("Output", Cast(PolygonOverlap(Corners(rows), Corners(Input("RBox2"))), rows.dtype()));
  }
};
P2O_MAPPER(RotatedOverlap,
           Signature({"rbox_iou"}, {"RBox1", "RBox2"}, {"Output"}, kLimits).InFloat32());

class RotatedNms final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    const Value order = Best(Input("Scores")), polygons = Corners(Gather(Input("Boxes"), order));
    Output("Output",
           Gather(order, ListsCanGrow(g) ? SuppressInBlocks(polygons, rule_, PolygonOverlap)
                                         : WithFixedShapes(polygons)));
  }

 private:
  Value WithFixedShapes(const Value& polygons) const {
    const Value all = g.WithPadding(polygons);
    if (all.dim(0).Is(0)) return EmptyList(g, DType::kInt64);
    const Kept kept = SuppressListed(all, IsReal(polygons, 0), rule_, PolygonOverlap);
    return CollectCounted(g, 1, [&](const Value&) {
      return Values{Cast(kept.position, DType::kInt64), kept.count};
    })[0];
  }

  const GreedyRule rule_{Attr<double>("threshold")};
};
P2O_MAPPER(RotatedNms,
           Signature({"nms_rotated"}, {"Boxes", "Scores"}, {"Output"}, kLimits).InFloat32());

}  // namespace
}  // namespace p2o
