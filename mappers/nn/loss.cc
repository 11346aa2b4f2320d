// Losses, which some models return as scores.

#include "math/formula.h"
#include "math/reduction.h"
#include "tensor/sorting.h"

namespace p2o {
namespace {

Value Total(const Value& x) { return Reduce("ReduceSum", x, AxesFrom(0, x)); }

class Loss : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  const Value x_ = Input("x"), label_ = Input("label");
};

Signature Against(const char* op, const char* third = "weight") {
  return Signature({op}, {"x", "label", third}, {"out"}).InFloat32();
}

P2O_FORMULA(BinaryCrossEntropy, Loss, Against("bce_loss")) {
  return (label_ - 1) * Maximum(Log(1 - x_), -100) - label_ * Maximum(Log(x_), -100);
}

P2O_FORMULA(LogLoss, Loss, Against("log_loss")) {
  const double epsilon = Attr<double>("epsilon");
  return (label_ - 1) * Log(1 - x_ + epsilon) - label_ * Log(x_ + epsilon);
}

P2O_FORMULA(SigmoidCrossEntropy, Loss, Against("sigmoid_cross_entropy_with_logits", "pos_weight")) {
  const Value softplus = Relu(-x_) + Log(Exp(-Abs(x_)) + 1), weight = OptionalInput("pos_weight");
  const Value counts = Not(Equal(Cast(label_, DType::kInt32), Attr<int64_t>("ignore_index")));
  const Value loss = Where(counts, (1 - label_) * x_ + (weight ? softplus * weight : softplus), 0);
  if (!Attr<bool>("normalize")) return loss;
  return loss / Maximum(Total(Cast(counts, x_.dtype())), 1e-5);
}

P2O_FORMULA(Huber, Loss, Against("huber_loss")) {
  const double delta = Attr<double>("delta");
  const Value gap = Abs(label_ - x_);
  return Where(Greater(gap, delta), (gap - delta / 2) * delta, gap * gap * 0.5);
}

P2O_FORMULA(Divergence, Loss, Against("kldiv_loss")) {
  const Value loss = Attr<bool>("log_target", false)
                         ? Exp(label_) * (label_ - x_)
                         : Where(Not(LessOrEqual(label_, 0)), label_ * (Log(label_) - x_), 0);
  const auto reduction = Attr<std::string>("reduction");
  if (reduction == "none") return loss;
  if (reduction == "sum") return Total(loss);
  Require(reduction == "mean" || reduction == "batchmean", "its reduction is not known");
  return Total(loss) / (reduction == "mean" ? Product(x_.dims()) : x_.dim(0));
}

P2O_FORMULA(NegativeLogLikelihood, Loss, Against("nll_loss")) {
  const Value counts = Not(Equal(label_, Attr<int64_t>("ignore_index")));
  const Value label = Where(counts, label_, 0), given = OptionalInput("weight");
  const Value weight = given ? Where(counts, Gather(given, label), 0) : Cast(counts, x_.dtype());
  const Value picked = Squeeze(TakeAlong(x_, Unsqueeze(label, {1}), 1), {1});
  const Value loss = Where(counts, -picked * weight, 0);
  const auto reduction = Attr<std::string>("reduction");
  if (reduction == "none") return loss;
  if (reduction == "sum") return Total(loss);
  return Total(loss) / Where(Not(Equal(Total(weight), 0)), Total(weight), 1);
}

P2O_FORMULA(LabelSmooth, Mapper,
            Signature({"label_smooth"}, {"label", "prior_dist"}, {"out"}).InFloat32()) {
  const Value label = Input("label"), prior = OptionalInput("prior_dist");
  const double epsilon = Attr<double>("epsilon");
  const Value share =
      prior ? Reshape(prior, {-1}) * epsilon : epsilon / label.dim(-1).Scalar(g, label.dtype());
  return label * (1 - epsilon) + share;
}

}  // namespace
}  // namespace p2o
