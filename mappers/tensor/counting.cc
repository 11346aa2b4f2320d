// Counting how often each value, or each range of values, occurs.

#include "core/mapper.h"
#include "math/precision.h"
#include "tensor/indexing.h"
#include "tensor/scattering.h"

namespace p2o {
namespace {

Value Totals(const Dim& count, const Value& bins, const Value& weights) {
  return ScatterRows(Full(bins.graph(), {count}, weights.dtype(), 0), bins, weights, Combine::kAdd);
}

class BinCount final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    const Value x = Cast(Input("x"), DType::kInt64), given = OptionalInput("weights");
    const Value least = Dim(Input("minlength")).Tensor(g);
    const Dim count(Reduce("ReduceMax", Concat({x + 1, least}, 0), {0}));
    Value weights = given ? given : Full(g, x.dims(), DType::kInt64, 1);
    if (given && !IsFloat(given.dtype())) weights = Cast(given, DType::kFloat64);
    Output("out", Totals(count, x, weights));
  }
};
P2O_MAPPER(BinCount, Signature({"bincount"}, {"x", "weights", "minlength"}, {"out"}).InFloat32());

class Histogram final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    const Value x = Reshape(Input("x"), {-1}), given = OptionalInput("weight");
    const int64_t count = Attr<int64_t>("bins");
    Value low = g.Scalar(x.dtype(), Attr<double>("min"));
    Value high = g.Scalar(x.dtype(), Attr<double>("max"));
    if (low.KnownFloats() == high.KnownFloats()) {
      low = Reduce("ReduceMin", x, {0}), high = Reduce("ReduceMax", x, {0});
      const Value margin = Cast(Equal(low, high), x.dtype());
      low = low - margin, high = high + margin;
    }
    const Value inside = And(GreaterOrEqual(x, low), LessOrEqual(x, high));
    const Value place = (Where(inside, x, low) - low) * count / (high - low);
    const Value bins = Minimum(Cast(place, DType::kInt64), count - 1);
    const Value weights = given ? Where(inside, Cast(Reshape(given, {-1}), DType::kFloat32), 0)
                                : Cast(inside, DType::kInt64);
    const Value totals = Totals(count, bins, weights);
    if (!Attr<bool>("density", false)) return Output("out", totals);
    const Value mass = Cast(totals, DType::kFloat32);
    const Value width = Cast(high - low, DType::kFloat32) / count;
    Output("out", mass / (Reduce("ReduceSum", mass, {0}) * width));
  }
};
P2O_MAPPER(Histogram, Signature({"histogram"}, {"x", "weight"}, {"out"}).InFloat32());

class UniqueConsecutive final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset11() override {
    const Ints axes = Attr<Ints>("axis");
    const Value x = axes.empty() ? Reshape(Input("x"), {-1}) : Input("x");
    const int64_t axis = axes.empty() ? 0 : axes[0];
    const Value rows = g.Op("Flatten", {MoveAxis(AsNumber(x), axis, 0)});
    const Value own = Iota(g, x.dim(axis));
    const Value changes = Cast(Not(Equal(rows, Gather(rows, Maximum(own - 1, 0)))), DType::kInt32);
    const Value is_new = Or(Greater(Reduce("ReduceSum", changes, {1}), 0), Less(own, 1));
    const Value starts = Squeeze(NonZero(is_new), {0});
    Output("out", Gather(x, starts, axis));
    const DType dtype = ParseDType(Attr<std::string>("dtype"));
    Output(
        "index",
        Cast(g.Op("CumSum", {Cast(is_new, DType::kInt64), g.Scalar(DType::kInt64, 0)}) - 1, dtype));
    if (!IsUsed("counts")) return;
    const Value ends = Slice(Concat({starts, x.dim(axis).Tensor(g)}, 0), 0, 1, INT64_MAX);
    Output("counts", Cast(ends - starts, dtype));
  }

 private:
  const Ignored inverse_ = Ignore("return_inverse", "unused results are dropped"),
                counts_ = Ignore("return_counts", "unused results are dropped");
};
P2O_MAPPER(UniqueConsecutive, Signature({"unique_consecutive"}, {"x"}, {"out", "index", "counts"}));

}  // namespace
}  // namespace p2o
