#include "math/formula.h"
#include "math/precision.h"

namespace p2o {
namespace {

class Unary : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  // Paddle's transcendental functions take integers as float32.
  Value Real() const { return IsFloat(x_.dtype()) ? x_ : Cast(x_, DType::kFloat32); }

  Value Node(const char* type) const { return g.Op(type, {Real()}); }

  // Near zero, where adding or subtracting 1 loses the digits of x: x + a x^2 + b x^3.
  Value NearZeroOr(double a, double b, const Value& elsewhere) const {
    const Value x = Real();
    return Where(Less(Abs(x), IsDouble(x) ? 1e-5 : 1e-2), x * (x * (x * b + a) + 1), elsewhere);
  }

  const Value x_ = Input("x");
};

Signature OfX(Names ops, std::string limits = "") {
  return {std::move(ops), {"x"}, {"out"}, std::move(limits)};
}

// For the ops that ONNX gained at opset 9.
#define P2O_FROM_OPSET_9(Class, type, ...)                \
  class Class final : public Unary {                      \
   public:                                                \
    using Unary::Unary;                                   \
    void Opset9() override { Output("out", Node(type)); } \
  };                                                      \
  P2O_MAPPER(Class, __VA_ARGS__)

P2O_FORMULA(Sine, Unary, OfX({"sin"})) { return Node("Sin"); }
P2O_FORMULA(Cosine, Unary, OfX({"cos"})) { return Node("Cos"); }
P2O_FORMULA(Tangent, Unary, OfX({"tan"}, "not float64")) { return Node("Tan"); }
P2O_FORMULA(Arcsine, Unary, OfX({"asin"}, "not float64")) { return Node("Asin"); }
P2O_FORMULA(Arccosine, Unary, OfX({"acos"}, "not float64")) { return Node("Acos"); }
P2O_FORMULA(Arctangent, Unary, OfX({"atan"}, "not float64")) { return Node("Atan"); }
P2O_FORMULA(Tanh, Unary, OfX({"tanh"})) { return Node("Tanh"); }
P2O_FORMULA(Exponential, Unary, OfX({"exp"})) { return Exp(Real()); }
P2O_FORMULA(Logarithm, Unary, OfX({"log"})) { return Log(Real()); }
P2O_FORMULA(Log2, Unary, OfX({"log2"}).InFloat32()) { return Log(Real()) / std::log(2.0); }
P2O_FORMULA(Log10, Unary, OfX({"log10"}).InFloat32()) { return Log(Real()) / std::log(10.0); }
P2O_FORMULA(Root, Unary, OfX({"sqrt"}, kOnlyFinite)) { return Sqrt(Real()); }
P2O_FORMULA(InverseRoot, Unary, OfX({"rsqrt"})) { return g.Op("Reciprocal", {Sqrt(Real())}); }
P2O_FORMULA(Reciprocal, Unary, OfX({"reciprocal"})) { return Node("Reciprocal"); }
P2O_FORMULA(Square, Unary, OfX({"square"})) {
  return Cast(AsNumber(x_) * AsNumber(x_), x_.dtype());
}
P2O_FORMULA(Sigmoid, Unary, OfX({"sigmoid"})) { return Node("Sigmoid"); }
P2O_FROM_OPSET_9(Sinh, "Sinh", OfX({"sinh"}, "not float64"));
P2O_FROM_OPSET_9(Cosh, "Cosh", OfX({"cosh"}, "not float64"));
P2O_FROM_OPSET_9(Asinh, "Asinh", OfX({"asinh"}, "not float64"));
P2O_FROM_OPSET_9(Acosh, "Acosh", OfX({"acosh"}, "not float64"));
P2O_FROM_OPSET_9(Atanh, "Atanh", OfX({"atanh"}, "not float64"));
P2O_FROM_OPSET_9(Erf, "Erf", OfX({"erf"}, "not float64"));

P2O_FORMULA(Signum, Unary, OfX({"sign"})) { return Cast(Sign(AsNumber(x_)), x_.dtype()); }

P2O_FORMULA(ToWhole, Unary, OfX({"floor", "ceil", "trunc"})) {
  if (!IsFloat(x_.dtype())) return x_;
  if (op_name() == "trunc") return Where(Less(x_, 0), Ceil(x_), Floor(x_));
  return op_name() == "floor" ? Floor(x_) : Ceil(x_);
}

P2O_FORMULA(Round, Unary, OfX({"round", "rint"}).InFloat32()) {
  const int64_t decimals = Attr<int64_t>("decimals", 0);
  if (!IsFloat(x_.dtype())) return x_;
  if (decimals == 0) return RoundHalfToEven(x_);
  const double unit = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return decimals > 0 ? RoundHalfToEven(x_ * unit) / unit : RoundHalfToEven(x_ / unit) * unit;
}

P2O_FORMULA(Log1p, Unary, OfX({"log1p"}).InFloat32()) {
  return NearZeroOr(-0.5, 1.0 / 3, Log(Real() + 1));
}

P2O_FORMULA(Expm1, Unary, OfX({"expm1"}).InFloat32()) {
  return NearZeroOr(0.5, 1.0 / 6, Exp(Real()) - 1);
}

P2O_FORMULA(Logit, Unary, OfX({"logit"}).InFloat32()) {
  const double margin = Attr<double>("eps");
  const Value p = margin == 0 ? x_ : Clamp(x_, margin, 1 - margin);
  return Log(p / (1 - p));
}

P2O_FORMULA(Classify, Unary, OfX({"isnan", "isinf", "isfinite"})) {
  const Value x = Widened(Real());
  if (op_name() == "isnan") return Not(Or(Greater(x, 0), Less(x, 1)));
  if (g.HasQuirk("half_precision")) {  // No constant there lies between the floats and infinity.
    const Value size = Abs(x), half = size * 0.5;
    return op_name() == "isinf" ? And(Equal(half, size), Greater(size, 1))
                                : Or(Less(half, size), Less(size, 1));
  }
  if (op_name() == "isfinite") return Less(Abs(x), kInfinity);
  return Greater(
      Abs(x), IsDouble(x) ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max());
}

}  // namespace
}  // namespace p2o
