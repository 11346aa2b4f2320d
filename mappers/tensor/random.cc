// The ops that draw random numbers: from Paddle's distributions, with the runtime's generator.

#include "core/delegate.h"
#include "core/mapper.h"
#include "tensor/indexing.h"
#include "tensor/sorting.h"

namespace p2o {
namespace {

constexpr char kLimits[] = "the same distribution as Paddle's, but other numbers";

// `type` is RandomNormal or RandomUniform. Halves are drawn as float32, as in Paddle.
Value Draw(Graph& g, const std::string& type, const Dims& dims, DType dtype, int64_t seed = 0) {
  const DType drawn = dtype == DType::kFloat64 ? dtype : DType::kFloat32;
  Attributes attributes = {{"dtype", static_cast<int>(drawn)}};
  if (seed != 0) attributes.emplace_back("seed", static_cast<double>(seed));
  const auto known = KnownInts(dims);
  if (known && !known->empty()) {
    attributes.emplace_back("shape", *known);
    return g.Op(type, {}, attributes);
  }
  return g.Op(type + "Like", {Full(g, dims, drawn, 0)}, attributes);
}

class Gaussian final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const DType dtype = ParseDType(Attr<std::string>("dtype"));
    const Value unit = Draw(g, "RandomNormal", InputDims("shape"), dtype, Attr<int64_t>("seed"));
    Output("out", Cast(unit * Attr<double>("std") + Attr<double>("mean"), dtype));
  }
};
P2O_MAPPER(Gaussian, Signature({"gaussian"}, {"shape"}, {"out"}, kLimits));

class Uniform final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const DType dtype = ParseDType(Attr<std::string>("dtype"));
    const Value unit = Draw(g, "RandomUniform", InputDims("shape"), dtype, Attr<int64_t>("seed"));
    const Value low = Cast(Reshape(Input("min"), {}), unit.dtype());
    const Value high = Cast(Reshape(Input("max"), {}), unit.dtype());
    Output("out", Cast(unit * (high - low) + low, dtype));
  }
};
P2O_MAPPER(Uniform, Signature({"uniform"}, {"shape", "min", "max"}, {"out"}, kLimits));

class Randint final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Dim low = Attr<int64_t>("low"), choices = Attr<int64_t>("high") - low;
    const Value unit =
        Draw(g, "RandomUniform", InputDims("shape"), DType::kFloat64, Attr<int64_t>("seed", 0));
    const Value drawn = Minimum(Cast(unit * choices, DType::kInt64), choices - 1) + low;
    Output("out", Cast(drawn, ParseDType(Attr<std::string>("dtype"))));
  }
};
P2O_MAPPER(Randint, Signature({"randint"}, {"shape"}, {"out"}, kLimits));

class Bernoulli final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x"), unit = Draw(g, "RandomUniform", x.dims(), x.dtype());
    Output("out", Cast(Less(unit, Cast(x, unit.dtype())), x.dtype()));
  }
};
P2O_MAPPER(Bernoulli, Signature({"bernoulli"}, {"x"}, {"out"}, kLimits));

class Multinomial final : public Mapper {
 public:
  using Mapper::Mapper;

  bool Prefers(int rung) const override { return rung == (IsIndependent() ? 7 : 10); }

  // Without replacement the classes race: each arrives after an exponential time at its own rate.
  void Opset10() override {
    Require(!replacement_ || count_.Is(1), "drawing with replacement needs ONNX Multinomial");
    const Value unit = Draw(g, "RandomUniform", weights_.dims(), DType::kFloat32);
    const Value times = -Log(Clamp(unit, 0x1p-32, 1 - 0x1p-24));
    const Attributes last_axis = {{"axis", weights_.Axis(-1)}};
    Output("out", g.Ops("TopK", {weights_ / times, count_.Tensor(g)}, last_axis, 2)[1]);
  }

  void Opset7() override {
    Require(IsIndependent(), "drawing without replacement needs opset 10");
    const Ints batch = weights_.rank() == 1 ? Ints{0} : Ints{};
    const Attributes attributes = {{"sample_size", count_.number()},
                                   {"dtype", static_cast<int>(DType::kInt64)}};
    Output("out",
           Squeeze(g.Op("Multinomial", {Log(Unsqueeze(weights_, batch))}, attributes), batch));
  }

 private:
  bool IsIndependent() const { return replacement_ || count_.Is(1); }

  const Value weights_ = Cast(Input("x"), DType::kFloat32);
  const Dim count_{Input("num_samples")};
  const bool replacement_ = Attr<bool>("replacement");
};
P2O_MAPPER(Multinomial,
           Signature({"multinomial"}, {"x", "num_samples"}, {"out"},
                     std::string(kLimits) +
                         "; with replacement a constant count, and without it opset 10"));

class Permutation final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const int64_t count = Attr<int64_t>("n");
    const Value keys = Draw(g, "RandomUniform", {count}, DType::kFloat32);
    Output("out",
           Cast(FirstInOrder(keys, count, 0, true)[1], ParseDType(Attr<std::string>("dtype"))));
  }
};
P2O_MAPPER(Permutation, Signature({"randperm"}, {}, {"out"}, kLimits));

class GumbelSoftmax final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    const Value x = Input("x");
    const int64_t axis = x.Axis(Attr<int64_t>("axis"));
    const Value unit =
        Maximum(Draw(g, "RandomUniform", x.dims(), x.dtype()), 1e-5);  // As in Paddle.
    const Value scores = (x - Log(-Log(unit))) / Attr<double>("temperature");
    if (!Attr<bool>("hard"))
      return Output("out", Delegate(g, "softmax", {scores}, {{"axis", axis}}));
    const Value best = g.Op("ArgMax", {scores}, {{"axis", axis}});
    Output("out", Cast(Equal(AlongAxis(Iota(g, x.dim(axis)), axis, x.rank()), best), x.dtype()));
  }
};
P2O_MAPPER(GumbelSoftmax, Signature({"gumbel_softmax"}, {"x"}, {"out"}, kLimits).InFloat32());

}  // namespace
}  // namespace p2o
