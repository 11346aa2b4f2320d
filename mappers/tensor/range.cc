// The ops that make evenly spaced numbers.

#include "core/mapper.h"

namespace p2o {
namespace {

bool IsKnownWhole(const Value& number) {
  const auto known = number.KnownFloats();
  return known && known->at(0) == std::floor(known->at(0));
}

class Arange final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const bool any_float =
        IsFloat(start_.dtype()) || IsFloat(end_.dtype()) || IsFloat(step_.dtype());
    if (!any_float) return Output("out", Cast(Integers(Dim(end_)), dtype_));
    // With a whole start and a whole positive step, the graph needs no float64.
    if (IsKnownWhole(start_) && IsKnownWhole(step_) && Dim(step_).number() > 0) {
      return Output("out",
                    Cast(Integers(Dim(IsFloat(end_.dtype()) ? RoundedUp(end_) : end_)), dtype_));
    }
    const Value start = Cast(start_, DType::kFloat64), step = Cast(step_, DType::kFloat64);
    const Dim count = Max(Dim(RoundedUp((Cast(end_, DType::kFloat64) - start) / step)), 0);
    const DType working = IsFloat(dtype_) ? DType::kFloat64 : DType::kInt64;
    Output("out",
           Cast(Iota(g, count, working) * Cast(step, working) + Cast(start, working), dtype_));
  }

 private:
  // Ceil has no float64 kernel in older onnxruntimes.
  static Value RoundedUp(const Value& x) {
    if (x.dtype() != DType::kFloat64) return Ceil(x);
    const Value whole = Cast(x, DType::kInt64);
    return whole + Cast(Greater(x, Cast(whole, DType::kFloat64)), DType::kInt64);
  }

  Value Integers(const Dim& end) const {
    const Dim start(start_), step(step_);
    Require(!step.Is(0), "its step is zero");
    const bool all_known = start.known() && end.known() && step.known();
    if (!all_known && g.Has("Range")) {
      return g.Op("Range", {start.Scalar(g), end.Scalar(g), step.Scalar(g)});
    }
    const Dim sign = Max(Min(step, 1), -1);
    return Iota(g, Max((end - start + step - sign) / step, 0)) * step + start;
  }

  const Value start_ = Reshape(Input("start"), {}), end_ = Reshape(Input("end"), {});
  const Value step_ = Reshape(Input("step"), {});
  const DType dtype_ = ParseDType(Attr<std::string>("dtype"));
};
P2O_MAPPER(Arange, Signature({"arange"}, {"start", "end", "step"}, {"out"}));

class Linspace final : public Mapper {
 public:
  using Mapper::Mapper;

  // Paddle counts the first half up from the start and the second down from the stop, in float64.
  void Opset7() override {
    const Dim count(Input("number"));
    const bool folds = count.known() && Input("start").KnownFloats() && Input("stop").KnownFloats();
    const bool is_single = IsFloat(dtype_) && dtype_ != DType::kFloat64;
    const DType working = is_single && !folds ? DType::kFloat32 : DType::kFloat64;
    const Value start = End("start", working), stop = End("stop", working);
    const Value step = (stop - start) / Max(count - 1, 1), index = Iota(g, count, working);
    const Value rising = start + step * index, falling = stop + step * (index - (count - 1));
    Output("out", Cast(Where(Less(index, Max(count / 2, 1)), rising, falling), dtype_));
  }

 private:
  Value End(const std::string& name, DType working) const {
    return Cast(Cast(Reshape(Input(name), {}), dtype_), working);
  }

  const DType dtype_ = ParseDType(Attr<std::string>("dtype"));
};
P2O_MAPPER(Linspace, Signature({"linspace"}, {"start", "stop", "number"}, {"out"}));

}  // namespace
}  // namespace p2o
