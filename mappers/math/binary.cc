#include "math/formula.h"
#include "math/precision.h"

namespace p2o {
namespace {

class Binary : public Mapper {
 public:
  using Mapper::Mapper;

 protected:
  Value AsInput(const Value& result) const { return Cast(result, Input("x").dtype()); }

  // A legacy model computes with int32 sizes, some of which arrive here as int64.
  Value LikeX(const Value& y) const {
    return IsFloat(x_.dtype()) || IsFloat(y.dtype()) ? y : Cast(y, x_.dtype());
  }

  const Value x_ = AsNumber(Input("x")), y_ = AsNumber(Input("y"));
};

Signature OfXY(Names ops, std::string limits = "") {
  return {std::move(ops), {"x", "y"}, {"out"}, std::move(limits)};
}

P2O_FORMULA(Add, Binary, OfXY({"add"})) { return AsInput(x_ + LikeX(y_)); }
P2O_FORMULA(Subtract, Binary, OfXY({"subtract"})) { return AsInput(x_ - LikeX(y_)); }
P2O_FORMULA(Multiply, Binary, OfXY({"multiply"})) { return AsInput(x_ * LikeX(y_)); }
P2O_FORMULA(Divide, Binary, OfXY({"divide"})) { return AsInput(x_ / LikeX(y_)); }

P2O_FORMULA(Comparison, Binary,
            OfXY({"equal", "not_equal", "less_than", "less_equal", "greater_than",
                  "greater_equal"})) {
  if (op_name() == "equal") return Equal(x_, y_);
  if (op_name() == "not_equal") return Not(Equal(x_, y_));
  if (op_name() == "less_than") return Less(x_, y_);
  if (op_name() == "less_equal") return LessOrEqual(x_, y_);
  return op_name() == "greater_than" ? Greater(x_, y_) : GreaterOrEqual(x_, y_);
}

P2O_FORMULA(Extreme, Binary, OfXY({"maximum", "minimum"}, kNanMayBeLost)) {
  return AsInput(op_name() == "maximum" ? Maximum(x_, y_) : Minimum(x_, y_));
}

P2O_FORMULA(ExtremeOfNumbers, Binary, OfXY({"fmax", "fmin"})) {
  if (!IsFloat(x_.dtype())) {  // Paddle rounds integers to floats of their width.
    const DType real = x_.dtype() == DType::kInt64 ? DType::kFloat64 : DType::kFloat32;
    const Value x = Cast(x_, real), y = Cast(y_, real);
    return AsInput(op_name() == "fmax" ? Maximum(x, y) : Minimum(x, y));
  }
  const Value y_wins = op_name() == "fmax" ? Greater(y_, x_) : Less(y_, x_);
  return AsInput(Where(Or(y_wins, Not(Equal(x_, x_))), y_, x_));
}

// With the sign of x, as C has it.
Value TruncatedRemainder(const Value& x, const Value& y) {
  if (!IsFloat(x.dtype())) return x - x / y * y;
  if (x.graph().Has("Mod")) return x.graph().Op("Mod", {x, y}, {{"fmod", 1}});
  // In float64 the product is exact for narrower floats.
  const Value a = Cast(x, DType::kFloat64), b = Cast(y, DType::kFloat64), ratio = a / b;
  const Value rest = Cast(a - (Floor(Relu(ratio)) - Floor(Relu(-ratio))) * b, x.dtype());
  return Where(Less(Abs(x), Abs(y)), x, rest);  // For an infinite y, the product is NaN.
}

// Python's // and %, where the remainder has the sign of y.
P2O_FORMULA(
    FlooredDivision, Binary,
    OfXY({"floor_divide", "remainder"},
         "below opset 10, floats are exact for quotients up to 2^29, and float64 is rounded")
        .InFloat32()) {
  const bool wants_rest = op_name() == "remainder";
  if (!IsFloat(x_.dtype()) && g.Has("Mod")) {
    const Value rest = g.Op("Mod", {x_, y_});
    return AsInput(wants_rest ? rest : (x_ - rest) / y_);
  }
  const Value rest = TruncatedRemainder(x_, y_);
  const Value wraps = Or(And(Less(rest, 0), Greater(y_, 0)), And(Greater(rest, 0), Less(y_, 0)));
  if (wants_rest) return AsInput(Where(wraps, rest + y_, rest));
  const Value quotient = (x_ - rest) / y_ - Cast(wraps, x_.dtype());
  if (!IsFloat(x_.dtype())) return AsInput(quotient);
  return Where(Equal(y_, 0), x_ / y_, RoundHalfToEven(quotient));
}

// Paddle raises integers as doubles here, and by multiplying in the op below.
P2O_FORMULA(PowerOfTensor, Binary, OfXY({"elementwise_pow"})) {
  const DType dtype = IsFloat(x_.dtype()) ? x_.dtype() : DType::kFloat64;
  return AsInput(g.Op("Pow", {Cast(x_, dtype), Cast(y_, dtype)}));
}

P2O_FORMULA(PowerOfNumber, Mapper, Signature({"pow"}, {"x"}, {"out"})) {
  const Value x = Input("x");
  const double exponent = Attr<double>("y");
  if (IsFloat(x.dtype())) return g.Op("Pow", {x, g.Scalar(x.dtype(), exponent)});
  Require(exponent > -1 && exponent < 0x1p31, "integers cannot be raised to this power");
  Value power, square = AsNumber(x);
  for (auto bits = static_cast<int64_t>(exponent); bits > 0; bits /= 2) {
    if (bits % 2) power = power ? power * square : square;
    square = square * square;
  }
  return power ? Cast(power, x.dtype()) : Full(g, x.dims(), x.dtype(), 1);
}

P2O_FORMULA(Atan2, Binary, OfXY({"atan2"}, "only float32 and float16").InFloat32()) {
  Require(IsFloat(x_.dtype()), "it is not converted for integers; cast its operands to float32");
  // The reciprocal tells -0 from 0.
  const auto is_negative = [](const Value& v) { return Cast(Less(v + 1 / v, 0), v.dtype()); };
  const Value rise = Abs(x_), run = Abs(y_);
  const Value tie = Cast(Greater(rise, 0), x_.dtype());  // Stands for 0 / 0 and inf / inf.
  const Value acute = g.Op("Atan", {Where(Equal(rise, run), tie, rise / run)});
  return Abs(is_negative(y_) * kPi - acute) * (1 - is_negative(x_) * 2);
}

P2O_FORMULA(Lerp, Binary, Signature({"lerp"}, {"x", "y", "weight"}, {"out"}).InFloat32()) {
  return x_ + Input("weight") * (y_ - x_);
}

P2O_FORMULA(AddN, Mapper,
            Signature({"add_n"}, {"terms"}, {"out"},
                      "empty terms give an empty sum, where Paddle 2 leaves it unset")
                .InFloat32()) {
  const Values terms = InputList("terms");
  Require(!terms.empty(), "there is nothing to add");
  Value total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) total = total + terms[i];
  return total;
}

P2O_FORMULA(Heaviside, Binary, OfXY({"heaviside"})) {
  return AsInput(Where(Equal(x_, 0), y_, Cast(Not(Less(x_, 0)), x_.dtype())));
}

P2O_FORMULA(CopySign, Binary, OfXY({"copysign"}, "a NaN counts as positive").InFloat32()) {
  const Value is_negative = Less(IsFloat(y_.dtype()) ? y_ + 1 / y_ : y_, 0);  // True of -0 too.
  return AsInput(Abs(x_) * (1 - Cast(is_negative, x_.dtype()) * 2));
}

}  // namespace
}  // namespace p2o
