// The ops that make evenly spaced numbers.

#include "core/delegate.h"
#include "core/mapper.h"

namespace p2o {
namespace {

class Arange final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Output("out", Cast(IsFloat(dtype_) ? Fractions() : Integers(), dtype_));
  }

 private:
  Value Integers() const {
    const Dim start(Number("start")), step(Number("step"));
    Require(!step.Is(0), "its step is zero");
    const Dim sign = Max(Min(step, 1), -1);
    const Dim end = includes_end_ ? Dim(Number("end")) + sign : Dim(Number("end"));
    if (!KnownInts({start, end, step}) && g.Has("Range")) {
      return g.Op("Range", {start.Scalar(g), end.Scalar(g), step.Scalar(g)});
    }
    return Iota(g, Max((end - start + step - sign) / step, 0)) * step + start;
  }

  // Range may round the count otherwise than Paddle, which divides in the result's dtype.
  Value Fractions() const {
    const Value start = Number("start"), end = Number("end"), step = Number("step");
    const bool from_zero = start.KnownFloats() == Floats{0};
    const bool by_one = step.KnownFloats() == Floats{1};
    const Value length = from_zero ? end : end - start;
    const Value steps = by_one ? length : length / step;
    const Value count = Relu(includes_end_ ? Floor(steps) + 1 : Ceil(steps));
    const Value index = Iota(g, Dim(count), start.dtype());
    const Value offsets = by_one ? index : index * step;
    return from_zero ? offsets : offsets + start;
  }

  // Paddle casts each operand to the result's dtype first.
  Value Number(const std::string& name) const {
    const bool is_half = dtype_ == DType::kFloat16 || dtype_ == DType::kBFloat16;
    return Cast(Reshape(Input(name), {}), is_half ? DType::kFloat32 : dtype_);
  }

  const DType dtype_ = ParseDType(Attr<std::string>("dtype"));
  const bool includes_end_ = op_name() == "range_v2";
};
P2O_MAPPER(Arange, Signature({"arange", "range_v2"}, {"start", "end", "step"}, {"out"}));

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

class Logspace final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const auto dtype = Attr<std::string>("dtype");
    const auto wide = [&](const char* name) {
      return Cast(Cast(Reshape(Input(name), {}), ParseDType(dtype)), DType::kFloat64);
    };
    const Value exponents = Delegate(g, "linspace", {wide("start"), wide("stop"), Input("number")},
                                     {{"dtype", std::string("float64")}});
    Output("out", Cast(g.Op("Pow", {wide("base"), exponents}), ParseDType(dtype)));
  }
};
P2O_MAPPER(Logspace, Signature({"logspace"}, {"start", "stop", "number", "base"}, {"out"}));

}  // namespace
}  // namespace p2o
