#include "core/delegate.h"
#include "math/formula.h"
#include "math/precision.h"
#include "math/reduction.h"
#include "tensor/assumption.h"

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

Signature Reducing(Names ops, const std::string& limits = "") {
  const std::string more = limits.empty() ? "" : "; " + limits;
  return {std::move(ops), {"x", "axis"}, {"out"}, "the axes must be constant" + more};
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
    // Paddle casts the terms, but of half-precision ones only the sum.
    const Value wide = Widened(x_);
    const Value terms = wide.dtype() != x_.dtype() ? wide : AsNumber(Widened(Cast(x_, dtype)));
    const bool may_round =
        x_.dtype() == DType::kInt64 && dtype == DType::kInt64 && g.HasQuirk("integers_as_doubles");
    Output("out", Cast(may_round ? SumInHalves(terms) : Reduced("ReduceSum", terms), dtype));
  }

 private:
  // Each half's sum fits the 53 bits of a double.
  Value SumInHalves(const Value& x) const {
    constexpr int64_t kHalf = int64_t{1} << 31;
    const Value high = x / kHalf;
    return Reduced("ReduceSum", high) * kHalf + Reduced("ReduceSum", x - high * kHalf);
  }
};
P2O_MAPPER(Sum,
           Reducing({"sum"},
                    "an empty result has the dtype asked for, where Paddle's keeps the input's"));

P2O_FORMULA(Largest, Reduction, Reducing({"max", "amax"}, kNanMayBeLost)) {
  return Cast(Reduced("ReduceMax", AsNumber(x_)), x_.dtype());
}

P2O_FORMULA(Smallest, Reduction, Reducing({"min", "amin"}, kNanMayBeLost)) {
  return Cast(Reduced("ReduceMin", AsNumber(x_)), x_.dtype());
}

P2O_FORMULA(LogSumExp, Reduction, Reducing({"logsumexp"}, kOnlyFinite).InFloat32()) {
  return Cast(Reduced("ReduceLogSumExp", AsNumber(x_)), x_.dtype());
}

P2O_FORMULA(Mean, Reduction, Reducing({"mean", "mean_all"}).InFloat32()) {
  // Paddle averages bools and integers as float32.
  const Value mean = Reduced("ReduceMean", IsFloat(x_.dtype()) ? x_ : Cast(x_, DType::kFloat32));
  Dim count = 1;
  for (int64_t axis : axes_) {
    if (x_.shape()[axis] <= 0) count = count * x_.dim(axis);
  }
  if (count.Is(1) || !g.HasQuirk("empty_mean")) return Cast(mean, x_.dtype());
  // 0 / 0 is the NaN that the mean of nothing should be.
  const Value any = Minimum(count.Scalar(g, DType::kFloat32), 1);
  return Cast(mean / Cast(any, mean.dtype()), x_.dtype());
}

// The product along an axis, as an axis of size 1, by multiplying one half by the other.
Value ProductByHalving(const Value& x, int64_t axis) {
  Graph& g = x.graph();
  const auto with_a_one = [&](const Value& factors) {
    Dims dims = factors.dims();
    dims[axis] = 1;
    return Concat({factors, Full(g, dims, x.dtype(), 1)}, axis);
  };
  const auto halved = [&](const Value& factors) {
    const Dim size = factors.dim(axis), half = (size + 1) / 2;
    const Value even = size.known() && size.number() % 2 == 0 ? factors : with_a_one(factors);
    return Slice(even, axis, 0, half) * Slice(even, axis, half, half * 2);
  };
  Value product = x.shape()[axis] > 0 ? x : with_a_one(x);
  if (product.dim(axis).known()) {
    while (!product.dim(axis).Is(1)) product = halved(product);
    return product;
  }
  const auto pass = [&](const Value& /*iteration*/, const Values& carried) -> Values {
    const Value next = halved(carried[0]);
    return {Greater(next.dim(axis).Scalar(g), 1), next};
  };
  return Gather(g.Loop({}, g.Scalar(DType::kBool, 1), {product}, pass)[0], g.Int64s({0}), axis);
}

P2O_FORMULA(Prod, Reduction,
            Reducing({"prod"}, "integers over an axis of unknown size need opset 11").InFloat32()) {
  if (IsFloat(x_.dtype()) || !g.HasQuirk("integers_as_doubles")) {
    return Cast(Reduced("ReduceProd", AsNumber(x_)), x_.dtype());
  }
  const auto is_known = [&](int64_t axis) { return x_.shape()[axis] != Value::kUnknownSize; };
  Require(std::all_of(axes_.begin(), axes_.end(), is_known) || (g.opset() >= 11 && g.Has("Loop")),
          "an exact product of integers over an axis of unknown size needs ONNX Loop; fix the "
          "sizes with input_shapes");
  Value product = AsNumber(x_);
  for (int64_t axis : axes_) product = ProductByHalving(product, axis);
  return Cast(keep_dims_ ? product : Squeeze(product, axes_), x_.dtype());
}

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

P2O_FORMULA(SumToShape, Mapper, Signature({"reduce_as"}, {"x", "target"}, {"out"}).InFloat32()) {
  const Value x = Input("x"), target = Input("target");
  const int64_t extra = x.rank() - target.rank();
  Ints axes, unknown;
  for (int64_t axis : AxesFrom(0, x)) {
    if (axis < extra || target.dim(axis - extra).Is(1)) {
      axes.push_back(axis);
    } else if (!target.dim(axis - extra).known() &&
               !(x.dim(axis) - target.dim(axis - extra)).Is(0)) {
      unknown.push_back(axis);
    }
  }
  const auto summed = [&](const Value& terms, const Ints& over) {
    return Delegate(g, "sum", {terms, g.Int64s(over)}, {{"keepdim", true}});
  };
  Value sum = axes.empty() ? x : summed(x, axes);
  for (int64_t axis : unknown) {  // The total if the target's size is 1, and else the elements.
    const Value total = summed(sum, {axis});
    const Dim size = target.dim(axis - extra), first = Min(Distance(size, 1), 1);
    sum = Slice(Concat({total, Cast(sum, total.dtype())}, axis), axis, first, first + size);
  }
  return Squeeze(sum, Ints(axes.begin(), axes.begin() + std::max<int64_t>(extra, 0)));
}

}  // namespace
}  // namespace p2o
