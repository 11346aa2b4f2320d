#include "core/arithmetic.h"

#include <cmath>
#include <limits>

#include "core/layout.h"

namespace p2o {
namespace {

Value Unary(const char* type, const Value& x) { return x.graph().Op(type, {x}); }

Value Binary(const char* type, const Value& a, const Operand& b) {
  return a.graph().Op(type, {a, b.Like(a)});
}

std::optional<double> KnownScalar(const Value& x) {
  const auto numbers = x.rank() == 0 ? x.KnownFloats() : std::nullopt;
  return numbers ? std::optional(numbers->front()) : std::nullopt;
}

// Float32 Clip with constant bounds: one cheap node at every opset.
Value Clip(const Value& x, double low, double high) {
  Graph& g = x.graph();
  if (g.opset() < 11) return g.Op("Clip", {x}, {{"min", low}, {"max", high}});
  return g.Op("Clip", {x, g.Scalar(x.dtype(), low), g.Scalar(x.dtype(), high)});
}

Value Extremum(bool largest, const Value& a, const Value& b) {
  Graph& g = a.graph();
  const bool single = a.dtype() == DType::kFloat32;
  if (g.opset() >= 12 || (IsFloat(a.dtype()) && g.opset() >= 8)) {
    return g.Op(largest ? "Max" : "Min", {a, b});
  }
  if (single) {  // At opset 7 Max and Min do not broadcast.
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (const auto bound = KnownScalar(b)) {
      return largest ? Clip(a, *bound, kInfinity) : Clip(a, -kInfinity, *bound);
    }
    return g.Op(largest ? "Max" : "Min", BroadcastTogether({a, b}));
  }
  return Where(largest ? Less(a, b) : Greater(a, b), b, a);
}

}  // namespace

Value Operand::Like(const Value& other) const {
  if (const auto* value = std::get_if<Value>(&data_)) return *value;
  if (const auto* dim = std::get_if<Dim>(&data_)) return dim->Scalar(other.graph(), other.dtype());
  return other.graph().Scalar(other.dtype(), std::get<double>(data_));
}

Value operator+(const Value& a, const Operand& b) { return Binary("Add", a, b); }
Value operator-(const Value& a, const Operand& b) { return Binary("Sub", a, b); }
Value operator*(const Value& a, const Operand& b) { return Binary("Mul", a, b); }
Value operator/(const Value& a, const Operand& b) { return Binary("Div", a, b); }
Value operator-(double a, const Value& b) { return Operand(a).Like(b) - b; }
Value operator/(double a, const Value& b) { return Operand(a).Like(b) / b; }
Value operator-(const Value& x) { return Unary("Neg", x); }

// One spelling for both orders lets equal comparisons be shared. Greater is the better supported.
Value Less(const Value& a, const Operand& b) { return Greater(b.Like(a), a); }

Value Greater(const Value& a, const Operand& b) {
  if (IsFloat(a.dtype()) || a.graph().opset() >= 9) return Binary("Greater", a, b);
  // Below opset 9 only floats compare. Doubles tell apart numbers that are far apart, and the
  // difference, which cannot overflow then, tells apart the others.
  const Value other = b.Like(a);
  const Value far_a = Cast(a, DType::kFloat64), far_b = Cast(other, DType::kFloat64);
  const Value rough = Greater(far_a, far_b);
  if (a.dtype() != DType::kInt64) return rough;
  return Or(rough, And(Not(Greater(far_b, far_a)), Greater(Cast(a - other, DType::kFloat32), 0)));
}

Value LessOrEqual(const Value& a, const Operand& b) { return GreaterOrEqual(b.Like(a), a); }

Value GreaterOrEqual(const Value& a, const Operand& b) {
  Graph& g = a.graph();
  if (g.Has("GreaterOrEqual")) return Binary("GreaterOrEqual", a, b);
  if (!IsFloat(a.dtype())) return Not(Less(a, b));
  return Or(Greater(a, b), Equal(a, b));  // Not(Less) would be true for NaN.
}

Value Equal(const Value& a, const Operand& b) {
  Graph& g = a.graph();
  const Value other = b.Like(a);
  if (g.Has("Equal", a.dtype())) return Binary("Equal", a, other);
  if (a.dtype() == DType::kBool) return Not(Binary("Xor", a, other));
  if (g.Has("GreaterOrEqual")) return And(GreaterOrEqual(a, other), GreaterOrEqual(other, a));
  const Value is_between = Not(Or(Less(a, other), Greater(a, other)));
  const auto is_number = [](const Value& x) { return Or(Greater(x, 0), Less(x, 1)); };
  return IsFloat(a.dtype()) ? And(is_between, And(is_number(a), is_number(other))) : is_between;
}

Value And(const Value& a, const Value& b) { return Binary("And", a, b); }
Value Or(const Value& a, const Value& b) { return Binary("Or", a, b); }
Value Not(const Value& x) { return Unary("Not", x); }

Value Where(const Value& condition, const Value& then, const Operand& otherwise) {
  Graph& g = then.graph();
  const Value other = otherwise.Like(then);
  if (g.Has("Where", then.dtype())) return g.Op("Where", {condition, then, other});
  if (then.dtype() == DType::kBool) return Or(And(condition, then), And(Not(condition), other));
  if (!IsFloat(then.dtype()) && then.dtype() != DType::kInt32 && then.dtype() != DType::kInt64) {
    return Cast(Where(condition, Cast(then, DType::kInt32), Cast(other, DType::kInt32)),
                then.dtype());
  }
  if (!IsFloat(then.dtype())) {
    const Value taken = Cast(condition, then.dtype());
    return then * taken + other * (1 - taken);
  }
  // Multiplying by zero would not remove an infinity or a NaN, so pick the elements by index.
  const Values all = BroadcastTogether({Cast(condition, DType::kInt64), other, then});
  const Dims dims = all[0].dims();
  const Dim count = Product(dims);
  const Value both = Concat({Reshape(all[1], {-1}), Reshape(all[2], {-1})}, 0);
  return Gather(both, Reshape(Iota(g, count), dims) + all[0] * count);
}

Value Cast(const Value& x, DType dtype) {
  return x.dtype() == dtype ? x : x.graph().Op("Cast", {x}, {{"to", static_cast<int>(dtype)}});
}

Value Abs(const Value& x) { return Unary("Abs", x); }

Value Sign(const Value& x) {
  if (x.graph().Has("Sign", x.dtype())) return Unary("Sign", x);
  const DType dtype = x.dtype();
  if (!IsFloat(dtype)) return Clamp(x, dtype == DType::kUInt8 ? 0 : -1, 1);
  return Where(Greater(Abs(x), 0), Cast(Greater(x, 0), dtype) * 2 - 1, x);
}

Value Relu(const Value& x) { return IsFloat(x.dtype()) ? Unary("Relu", x) : Maximum(x, 0); }
Value Floor(const Value& x) { return Unary("Floor", x); }
Value Ceil(const Value& x) { return Unary("Ceil", x); }
Value Sqrt(const Value& x) { return Unary("Sqrt", x); }
Value Exp(const Value& x) { return Unary("Exp", x); }
Value Log(const Value& x) { return Unary("Log", x); }

Value RoundHalfToEven(const Value& x) {
  if (x.graph().Has("Round")) return Unary("Round", x);
  const Value below = Floor(x), rest = x - below;
  const Value is_odd = Greater(below, Floor(below * 0.5) * 2);
  const Value goes_up = Or(Greater(rest, 0.5), And(Not(Less(rest, 0.5)), is_odd));
  return below + Cast(goes_up, x.dtype());
}

Value Minimum(const Value& a, const Operand& b) { return Extremum(false, a, b.Like(a)); }
Value Maximum(const Value& a, const Operand& b) { return Extremum(true, a, b.Like(a)); }

Value Clamp(const Value& x, const Operand& low, const Operand& high) {
  const Value from = low.Like(x), to = high.Like(x);
  const auto known_from = KnownScalar(from), known_to = KnownScalar(to);
  if (x.dtype() == DType::kFloat32 && known_from && known_to && *known_from <= *known_to) {
    return Clip(x, *known_from, *known_to);
  }
  return Minimum(Maximum(x, from), to);
}

Value MatMul(const Value& a, const Value& b) { return Binary("MatMul", a, b); }

Value Reduce(const std::string& type, const Value& x, const Ints& axes, bool keep_dims) {
  if (axes.empty()) return x;
  Graph& g = x.graph();
  Ints forward;
  for (int64_t axis : axes) forward.push_back(x.Axis(axis));
  if (g.opset() >= (type == "ReduceSum" ? 13 : 18)) {
    return g.Op(type, {x, g.Int64s(forward)}, {{"keepdims", keep_dims}});
  }
  return g.Op(type, {x}, {{"axes", forward}, {"keepdims", keep_dims}});
}

}  // namespace p2o
