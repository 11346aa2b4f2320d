#include "core/mapper.h"
#include "math/precision.h"
#include "math/reduction.h"

namespace p2o {
namespace {

// Paddle gives the axes as an operand for some of these ops, and as an attribute for others.
class Reduction : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  Value Reduced(const std::string& type, const Value& x) const {
    return Reduce(type, x, axes_, keep_dims_);
  }

  const Value x_ = Input("x");
  const Ints axes_ =
      ReducedAxes(x_, Attr<Ints>("axis", InputInts("axis")), Attr<bool>("reduce_all", false));
  const bool keep_dims_ = Attr<bool>("keepdim", Attr<bool>("keep_dim", false));
};

Signature Reducing(Names ops) {
  return {std::move(ops), {"x", "axis"}, {"out"}, "the axes must be constant"};
}

class Sum final : public Reduction {
 public:
  using Reduction::Reduction;

  void Opset7() override {
    const auto asked = Attr<std::string>("dtype", "Undefined");
    DType dtype = x_.dtype();
    if (asked.rfind("Undefined", 0) != 0) {
      dtype = ParseDType(asked);
    } else if (dtype == DType::kBool || dtype == DType::kInt32) {
      dtype = DType::kInt64;
    }
    const Value terms = AsNumber(Cast(x_, dtype));
    const bool may_be_long = x_.dtype() == DType::kInt64 && dtype == DType::kInt64;
    Output("out", Cast(may_be_long ? SumInHalves(terms) : Reduced("ReduceSum", terms), dtype));
  }

 private:
  // onnxruntime adds integers as doubles, which drops the digits beyond 2^53.
  Value SumInHalves(const Value& x) const {
    constexpr int64_t kHalf = int64_t{1} << 31;
    const Value high = x / kHalf;
    return Reduced("ReduceSum", high) * kHalf + Reduced("ReduceSum", x - high * kHalf);
  }
};
P2O_MAPPER(Sum, Reducing({"sum"}));

class Statistic final : public Reduction {
 public:
  using Reduction::Reduction;

  void Opset7() override {
    static const std::map<std::string, std::string> kTypes = {
        {"mean", "ReduceMean"}, {"mean_all", "ReduceMean"},      {"prod", "ReduceProd"},
        {"max", "ReduceMax"},   {"amax", "ReduceMax"},           {"min", "ReduceMin"},
        {"amin", "ReduceMin"},  {"logsumexp", "ReduceLogSumExp"}};
    Output("out", Cast(Reduced(kTypes.at(op_name()), AsNumber(x_)), x_.dtype()));
  }
};
P2O_MAPPER(Statistic,
           Reducing({"mean", "mean_all", "prod", "max", "amax", "min", "amin", "logsumexp"}));

class AllOrAny final : public Reduction {
 public:
  using Reduction::Reduction;

  // A sum, unlike a maximum, has a value over an empty axis.
  void Opset7() override {
    const auto any = [&](const Value& flags) {
      return Cast(Reduced("ReduceSum", Cast(flags, DType::kInt32)), DType::kBool);
    };
    const Value flags = Cast(x_, DType::kBool);
    Output("out", op_name() == "any" ? any(flags) : Not(any(Not(flags))));
  }
};
P2O_MAPPER(AllOrAny, Reducing({"all", "any"}));

class FrobeniusNorm final : public Reduction {
 public:
  using Reduction::Reduction;

  void Opset7() override {
    Output("out", Cast(PNorm(Widened(x_), 2, axes_, keep_dims_), x_.dtype()));
  }
};
P2O_MAPPER(FrobeniusNorm, Reducing({"frobenius_norm"}));

}  // namespace
}  // namespace p2o
