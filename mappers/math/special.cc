// Special functions, by series that are as good as the dtype.

#include "math/formula.h"
#include "math/precision.h"

namespace p2o {
namespace {

// c[0] + c[1] x + c[2] x^2 ...
Value Polynomial(const Value& x, const Floats& c) {
  Value sum = x * c.back();
  for (size_t i = c.size() - 2; i > 0; --i) sum = (sum + c[i]) * x;
  return sum + c[0];
}

class Special : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  // How far the gamma functions' argument is raised, for Stirling's series to hold.
  int64_t Raise() const { return IsDouble(x_) ? 10 : 4; }
  // The argument, reflected to the positive side.
  Value Positive() const { return Where(Less(x_, 0), 1 - x_, x_); }
  // pi x, less a multiple of pi.
  Value Angle() const { return (x_ - RoundHalfToEven(x_)) * kPi; }

  const Value x_ = Cast(Input("x"), IsDouble(Input("x")) ? DType::kFloat64 : DType::kFloat32);
};

Signature OfX(Names ops, const char* limits) {
  return Signature(std::move(ops), {"x"}, {"out"}, limits).InFloat32();
}

P2O_FORMULA(LogGamma, Special, OfX({"gammaln"}, kOnlyFinite)) {
  const Value x = Positive(), z = x + Raise();
  const Floats series = {1. / 12, -1. / 360, 1. / 1260, -1. / 1680, 1. / 1188, -691. / 360360};
  Value y = (z - 0.5) * Log(z) - z + 0.5 * std::log(2 * kPi) + Polynomial(1 / (z * z), series) / z;
  for (int64_t i = 0; i < Raise(); ++i) y = y - Log(x + i);
  return Where(Less(x_, 0), std::log(kPi) - Log(Abs(g.Op("Sin", {Angle()}))) - y, y);
}

P2O_FORMULA(Digamma, Special, OfX({"digamma"}, "a pole may give another infinity or NaN")) {
  const Value x = Positive(), z = x + Raise();
  const Floats series = {0, 1. / 12, -1. / 120, 1. / 252, -1. / 240, 1. / 132, -691. / 32760};
  Value y = Log(z) - 0.5 / z - Polynomial(1 / (z * z), series);
  for (int64_t i = 0; i < Raise(); ++i) y = y - 1 / (x + i);
  return Where(Less(x_, 0), y - g.Op("Cos", {Angle()}) / g.Op("Sin", {Angle()}) * kPi, y);
}

// The modified Bessel functions: their power series up to 20, and their asymptotic series beyond.
P2O_FORMULA(Bessel, Special, OfX({"i0", "i0e", "i1", "i1e"}, kOnlyFinite)) {
  constexpr double kBorder = 20;
  const int order = op_name() == "i1" || op_name() == "i1e";
  Floats near = {1}, far = {1 / std::sqrt(2 * kPi)};
  for (int k = 1; k < (IsDouble(x_) ? 38 : 28); ++k) {
    near.push_back(near.back() * (kBorder * kBorder / 4) / (k * (k + order)));
  }
  for (int k = 1; k < (IsDouble(x_) ? 16 : 7); ++k) {
    far.push_back(far.back() * ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k));
  }
  const Value size = Abs(x_), part = size / kBorder;
  Value small = Polynomial(part * part, near) * Exp(-size);
  Value large = Polynomial(1 / size, far) / Sqrt(size);
  if (order == 1) small = small * x_ * 0.5, large = large * (x_ / size);
  const Value scaled = Where(Less(size, kBorder), small, large);
  return op_name().back() == 'e' ? scaled : scaled * Exp(size);
}

// With the coefficients of M. Giles, "Approximating the erfinv function".
P2O_FORMULA(InverseErf, Special, OfX({"erfinv"}, "not float64")) {
  Require(!IsDouble(x_), "it is not converted for float64; cast its operand to float32");
  const Value w = -Log((1 - x_) * (x_ + 1));
  const Value central =
      Polynomial(w - 2.5, {1.50140941, 0.246640727, -0.00417768164, -0.00125372503, 0.00021858087,
                           -4.39150654e-06, -3.5233877e-06, 3.43273939e-07, 2.81022636e-08});
  // The root of infinity is NaN in some runtimes. The polynomial overflows all the same.
  const Value root = Sqrt(Where(Not(Greater(w, 1e30)), w, 1e30));
  const Value tail =
      Polynomial(root - 3, {2.83297682, 1.00167406, 0.00943887047, -0.0076224613, 0.00573950773,
                            -0.00367342844, 0.00134934322, 0.000100950558, -0.000200214257});
  return Where(Less(w, 5), central, Abs(tail)) * x_;
}

}  // namespace
}  // namespace p2o
