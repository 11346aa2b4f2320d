#include "math/formula.h"
#include "math/precision.h"
#include "math/reduction.h"
#include "nn/image.h"

namespace p2o {
namespace {

class Softmax final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset13() override {
    Output("out", x_.rank() == 0 ? One() : g.Op("Softmax", {x_}, {{"axis", axis_}}));
  }

  // Here ONNX normalises over all the axes from `axis` on, so it changes places with the last.
  void Opset7() override {
    if (x_.rank() == 0) return Output("out", One());
    Ints order = AxesFrom(0, x_);
    std::swap(order[x_.Axis(axis_)], order.back());
    const Value out = g.Op("Softmax", {Transpose(x_, order)}, {{"axis", x_.Axis(-1)}});
    Output("out", Transpose(out, order));
  }

 private:
  Value One() const { return g.Scalar(x_.dtype(), 1); }

  const Value x_ = Input("x");
  const int64_t axis_ = Attr<int64_t>("axis");
};
P2O_MAPPER(Softmax, Signature({"softmax"}, {"x"}, {"out"},
                              "a row with NaN or +inf, or with only -inf, gives NaN, where "
                              "Paddle's float32 CPU kernel may give equal shares"));

// As in Paddle's CPU kernels, no logit counts as more than 64 below the largest.
Value LogSoftmax(const Value& logits, const Ints& axes) {
  const Value x = Widened(logits);
  const Value shifted = Maximum(x - Reduce("ReduceMax", x, axes, true), -64);
  return Cast(shifted - Log(Reduce("ReduceSum", Exp(shifted), axes, true)), logits.dtype());
}

P2O_FORMULA(LogSoftmaxOp, Mapper,
            Signature({"log_softmax"}, {"x"}, {"out"},
                      "logits count as at most 64 below the largest, as on Paddle's CPU")) {
  return LogSoftmax(Input("x"), ReducedAxes(Input("x"), {Attr<int64_t>("axis")}));
}

class CrossEntropy final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Ignore("numeric_stable_mode", "picks between GPU kernels of equal result");
    const Value x = Input("x"), label = Input("label");
    const int64_t axis = x.Axis(Attr<int64_t>("axis")), ignored = Attr<int64_t>("ignore_index");
    const auto sum = [&](const Value& terms) { return Reduce("ReduceSum", terms, {axis}, true); };
    const bool takes_logits = Attr<bool>("use_softmax");
    const Value logarithms = takes_logits ? LogSoftmax(x, {axis}) : Maximum(Log(x), -1e20);
    const Value surprise = -logarithms;
    Output("softmax", takes_logits ? Exp(logarithms) : x);
    if (Attr<bool>("soft_label")) return Output("loss", sum(surprise * label));
    const Value wide = Cast(label, DType::kInt64);
    const Value is_label = Equal(ViewedAgainst(Iota(g, x.dim(axis)), x, axis), wide);
    Output("loss", sum(Where(And(is_label, Not(Equal(wide, ignored))), surprise, 0)));
  }
};
P2O_MAPPER(
    CrossEntropy,
    Signature({"cross_entropy_with_softmax"}, {"x", "label"}, {"softmax", "loss"}).InFloat32());

}  // namespace
}  // namespace p2o
