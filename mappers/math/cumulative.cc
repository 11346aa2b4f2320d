// Running products, extremes and log-sums.

#include "math/formula.h"
#include "math/precision.h"
#include "math/scanning.h"
#include "tensor/indexing.h"

namespace p2o {
namespace {

constexpr char kLimits[] = "an axis of unknown length needs Loop, from opset 11";

class Cumulative : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  // `nothing` is the total of no terms.
  Value Totals(const Value& x, int64_t axis, double nothing, const Combining& combine) {
    if (x.rank() == 0) return Squeeze(Totals(Unsqueeze(x, {0}), 0, nothing, combine), {0});
    const bool reverse = Attr<bool>("reverse", false);
    Value terms = reverse ? Reversed(x, axis) : x;
    if (Attr<bool>("exclusive", false)) {
      Dims before(x.rank(), 0);
      before[x.Axis(axis)] = 1;
      terms = Gather(Pad(terms, before, Dims(x.rank(), 0), nothing), Iota(g, x.dim(axis)), axis);
    }
    const Value totals = Scan({terms}, axis, combine)[0];
    return reverse ? Reversed(totals, axis) : totals;
  }

  const Value x_ = Input("x");
};

P2O_FORMULA(CumProd, Cumulative, Signature({"cumprod"}, {"x"}, {"out"}, kLimits).InFloat32()) {
  const auto product = [](const Values& a, const Values& b) { return Values{a[0] * b[0]}; };
  return Cast(Totals(AsNumber(x_), Attr<int64_t>("dim"), 1, product), x_.dtype());
}

P2O_FORMULA(LogCumSumExp, Cumulative,
            Signature({"logcumsumexp"}, {"x"}, {"out"}, kLimits).InFloat32()) {
  const auto log_sum = [](const Values& a, const Values& b) -> Values {
    // Equal infinities have no difference.
    const Value gap = Where(Not(Equal(a[0], b[0])), Abs(a[0] - b[0]), 0);
    return {Maximum(a[0], b[0]) + Log(Exp(-gap) + 1)};
  };
  const double lowest =
      IsDouble(x_) ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest();
  const Value x = Attr<bool>("flatten") ? Reshape(x_, {-1}) : x_;
  const Value totals = Totals(x, Attr<int64_t>("axis"), lowest, log_sum);
  return Where(Not(Less(totals, lowest)), totals, lowest);  // Paddle's sum starts from there.
}

// Of equal elements the later one leads, and a NaN leads from where it is.
class CumExtreme final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value given = Input("x"), x = AsNumber(given.rank() ? given : Unsqueeze(given, {0}));
    const int64_t axis = x.Axis(Attr<int64_t>("axis"));
    const auto leader = [&](const Values& a, const Values& b) -> Values {
      Value later = op_name() == "cummax" ? GreaterOrEqual(b[0], a[0]) : LessOrEqual(b[0], a[0]);
      if (IsFloat(x.dtype())) later = Or(later, Not(Equal(b[0], b[0])));
      return {Where(later, b[0], a[0]), Where(later, b[1], a[1])};
    };
    const Value own = Iota(g, x.dim(axis), ParseDType(Attr<std::string>("dtype")));
    const Values found = Scan({x, Expand(AlongAxis(own, axis, x.rank()), x.dims())}, axis, leader);
    Output("out", Cast(Reshape(found[0], given.dims()), given.dtype()));
    Output("indices", Reshape(found[1], given.dims()));
  }
};
P2O_MAPPER(CumExtreme,
           Signature({"cummax", "cummin"}, {"x"}, {"out", "indices"}, kLimits).InFloat32());

}  // namespace
}  // namespace p2o
